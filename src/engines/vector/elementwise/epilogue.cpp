// A fused region that starts with a matmul or a convolution, its head. The head keeps its own kernel, which
// hands each finished block to the rest of the region.
#include "base/float_mode.h"
#include "engines/cache_sizes.h"
#include "engines/tail.h"
#include "engines/vector/elementwise/tiling.h"
#include "engines/vector/offers.h"
#include "ops/elementwise/fused.h"

namespace graphmill::vector {
namespace {

// How a head sits in its fused node.
struct Head {
  Attributes attributes;
  // For each of its inputs, that of the fused node.
  std::vector<std::optional<int>> inputs;
  ElementType type = ElementType::float32;
  // The output that the tail writes last, which has the head's shape.
  int last_output = 0;
  // Whether the head writes there too. Otherwise it writes to scratch memory.
  bool shares_output = false;
  // Whether the step's weight cache is for the head's own weights, which the tail does not read.
  bool takes_weight_cache = false;

  InputSet outer_inputs(InputSet own) const {
    InputSet outer = 0;
    for (int index = 0; index < std::ssize(inputs); ++index) {
      if (inputs[index] && (own & input_bit(index)) != 0) outer |= input_bit(inputs[index].value());
    }
    return outer;
  }
};

constexpr int max_fused_inputs = std::numeric_limits<InputSet>::digits;

// What the head's kernel sees of the step.
class HeadContext final : public KernelContext {
 public:
  HeadContext(const KernelContext& whole, const Head& head)
      : KernelContext(whole), result(whole.output(head.last_output)) {
    for (size_t index = 0; index < head.inputs.size(); ++index)
      own_inputs_[index] = head.inputs[index] ? whole.inputs[head.inputs[index].value()] : nullptr;
    inputs = std::span(own_inputs_).first(head.inputs.size());
    result.type = head.type;
    outputs = {&result, 1};
    fields = &head.attributes;
    if (!head.takes_weight_cache) weight_cache = nullptr;
  }

  const TensorView& allocate_output(int /*index*/, const Shape& /*shape*/) override { return result; }

  TensorView result;

 private:
  std::array<const TensorView*, max_fused_inputs> own_inputs_;
};

class TiledTail final : public Tail {
 public:
  TiledTail(const Tiling& tiling, const TensorView& head)
      : tiling_(tiling),
        start_(head.as<std::byte>()),
        element_bytes_(static_cast<int64_t>(size_of(head.type))) {}

  void finish(const void* block, int64_t stride, int64_t rows, int64_t columns) const override {
    if (rows == 0 || columns == 0) return;
    const ExactSubnormals exact;
    tiling_.run_block((static_cast<const std::byte*>(block) - start_) / element_bytes_, stride, rows,
                      columns);
  }

 private:
  const Tiling& tiling_;
  const std::byte* start_;
  int64_t element_bytes_;
};

class EpilogueKernel final : public Kernel {
 public:
  EpilogueKernel(Head head, std::unique_ptr<const Kernel> kernel, TileProgram tail)
      : head_(std::move(head)), kernel_(std::move(kernel)), tail_(std::move(tail)) {}

  size_t scratch_bytes(const KernelContext& context) const override {
    const HeadContext inner(context, head_);
    return own_scratch_bytes(inner) + kernel_->scratch_bytes(inner);
  }

  void run(KernelContext& context) const override {
    HeadContext inner(context, head_);
    if (!head_.shares_output) inner.result.data = context.scratch;
    inner.scratch += own_scratch_bytes(inner);
    std::array<const TensorView*, max_fused_inputs + 1> inputs;
    *std::ranges::copy(context.inputs, inputs.begin()).out = &inner.result;
    // What stays in the caches anyway is faster in one pass afterwards than in many small blocks.
    if (static_cast<int64_t>(inner.result.bytes()) <=
        machine_caches().second_level * context.workers->count()) {
      kernel_->run(inner);
      return run_tiles(tail_, inputs, context.outputs, *context.workers, nullptr);
    }
    const Tiling tiling(tail_, inputs, context.outputs);
    const TiledTail tail(tiling, inner.result);
    inner.tail = &tail;
    kernel_->run(inner);
  }

 private:
  size_t own_scratch_bytes(const HeadContext& inner) const {
    return head_.shares_output ? 0 : align_up(inner.result.bytes());
  }

  Head head_;
  std::unique_ptr<const Kernel> kernel_;
  TileProgram tail_;
};

std::optional<Head> describe_head(const Node& fused, const Node& node, const TileProgram& tail) {
  const TileProgram::Port& last = tail.ports[tail.instructions.back().target.base];
  const TensorType& type = node.output().type();
  if (!same_type({type.element, fused.output(last.index).type().shape}, type)) return std::nullopt;
  Head head = {.attributes = node.fields(),
               .type = type.element,
               .last_output = last.index,
               .shares_output = last.element_bytes == static_cast<int64_t>(size_of(type.element))};
  const std::vector<Node*>& parameters = fused.attributes<FusedAttributes>().body().inputs();
  for (const Value* input : node.inputs()) {
    std::optional<int>& outer = head.inputs.emplace_back();
    if (input == nullptr) continue;
    if (!input->producer().is(ops::input)) return std::nullopt;
    outer = static_cast<int>(std::ranges::find(parameters, &input->producer()) - parameters.begin());
  }
  return head;
}

// Unlike the head in the body, this one sees which of its inputs are constants.
const Node& add_lone_head(Graph& graph, const Node& fused, const Node& node, const Head& head) {
  std::vector<Value*> inputs;
  for (const std::optional<int>& outer : head.inputs) {
    const Value* value = outer ? &fused.input(*outer) : nullptr;
    if (value == nullptr) {
      inputs.push_back(nullptr);
    } else {
      inputs.push_back(value->constant() != nullptr ? &graph.add_constant(*value->constant())
                                                    : &graph.add_input("", value->type()));
    }
  }
  return graph.add(node.op(), std::move(inputs), node.fields());
}

}  // namespace

void offer_epilogue(const Node& node, const Engine& engine, std::vector<Offer>& offers) {
  if (!node.is(ops::fused) || node.input_count() > max_fused_inputs) return;
  const Node* inner = head_of(node.attributes<FusedAttributes>().body());
  if (inner == nullptr || inner->output_count() != 1 || inner->input_count() > max_fused_inputs) return;
  const std::optional<TileProgram> tail = tile_program_of(node, inner);
  std::optional<Head> head = tail ? describe_head(node, *inner, *tail) : std::nullopt;
  if (!head) return;
  InputSet read_by_tail = 0;
  for (const TileProgram::Port& port : std::span(tail->ports).first(tail->reads))
    read_by_tail |= input_bit(port.index);
  const auto only = [&](InputSet own) {
    return head->outer_inputs(own) & ~head->outer_inputs(~own) & ~read_by_tail;
  };
  head->takes_weight_cache = only(input_bit(1)) == input_bit(1);

  const auto graph = std::make_shared<Graph>();
  std::vector<Offer> head_offers;
  engine.offer(add_lone_head(*graph, node, *inner, *head), head_offers);
  for (Offer& offer : head_offers) {
    if (!offer.takes_tail) continue;
    offer.in_place_inputs = head->shares_output ? only(offer.in_place_inputs) : 0;
    offer.packed_inputs = only(offer.packed_inputs);
    offer.can_be_chained = offer.takes_tail = offer.takes_row_stride = false;
    offer.build = [graph, head = *head, tail = *tail, build = std::move(offer.build)](Packer& packer) {
      return std::make_unique<const EpilogueKernel>(head, build(packer), tail);
    };
    offers.push_back(std::move(offer));
  }
}

}  // namespace graphmill::vector
