// The com.microsoft ops whose weights have a few bits each, and a scale for each block.
#include <algorithm>

#include "import/onnx/converters.h"
#include "import/onnx/data_types.h"
#include "ir/evaluate.h"
#include "ops/common/type_rules.h"
#include "ops/quantised/quantisation.h"

namespace graphmill::onnx {
namespace {

// Computes a node of constants on the spot. fold-constants would decline to unpack a large tensor.
class EagerComposer final : public Composer {
 public:
  explicit EagerComposer(Composer& outer) : outer_(outer) {}

 private:
  Node& add_node(const Op& op, std::vector<Value*> inputs, Attributes attributes) override {
    std::vector<const TensorView*> tensors(inputs.size());
    std::ranges::transform(inputs, tensors.begin(), [](const Value* input) { return input->constant(); });
    if (inputs.empty() || std::ranges::count(tensors, nullptr) > 0)
      return outer_.add(op, std::move(inputs), std::move(attributes))->producer();
    return outer_.constant(evaluate(op, tensors, attributes).front())->producer();
  }

  Composer& outer_;
};

int64_t read_bits(NodeContext& node) {
  const int64_t bits = node.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) fail(ErrorKind::unsupported, "bits={} is not supported", bits);
  return bits;
}

int64_t read_size(NodeContext& node, std::string_view name, std::optional<int64_t> fallback = std::nullopt) {
  const int64_t size = node.integer(name, fallback);
  if (size < 1 || size > largest_symbol_value) fail(ErrorKind::bad_model, "{} is {}", name, size);
  return size;
}

// Gives each field of each byte an element of its own, low bits first, along the last axis.
Term unpack(Term bytes, int64_t bits) {
  if (bits == 8) return bytes;
  const int64_t fields = 8 / bits;
  std::vector<int64_t> table(256 * fields);
  for (int64_t index = 0; index < std::ssize(table); ++index)
    table[index] = ((index / fields) >> (index % fields * bits)) & ((1 << bits) - 1);
  const Term integers = bytes.composer()
                            .constant(Tensor::from_integers(ElementType::uint8, {256, fields}, table))
                            .gather(bytes.cast(ElementType::int32));
  const int last = bytes.rank() - 1;
  std::vector<Term> sizes(last);
  for (int axis = 0; axis < last; ++axis) sizes[axis] = integers.size(axis);
  sizes.push_back(integers.size_over({last, last + 1}));
  return integers.reshape(sizes);
}

// Each row of packed zero points is padded to whole bytes.
Term unpack_zeros(Term bytes, int64_t bits, Term scales) {
  return unpack(bytes, bits).slice({0}, scales.size(-1), {-1});
}

void require_blocks_in_order(const Value* groups, int64_t block) {
  if (groups == nullptr) return;
  const Tensor* indices = groups->constant();
  bool is_in_order = indices != nullptr;
  for (int64_t index = 0; is_in_order && index < indices->size(); ++index)
    is_in_order = indices->integer_at(index) == index / block;
  if (!is_in_order) fail(ErrorKind::unsupported, "a g_idx that reorders the blocks is not supported");
}

Term mat_mul_n_bits(NodeContext& node) {
  constexpr ElementType float32 = ElementType::float32;
  // It only permits a lower precision.
  node.ignore("accuracy_level");
  const int64_t bits = read_bits(node);
  const int64_t depth = read_size(node, "K");
  const int64_t columns = read_size(node, "N");
  const int64_t block = read_size(node, "block_size");
  if (block * bits % 8 != 0) fail(ErrorKind::bad_model, "a block of {} does not fill whole bytes", block);
  require_blocks_in_order(node.optional_input(4), block);
  const Term x = node.input(0);
  if (x->type().shape && x.rank() > 0) require_equal(x->type().dim(-1), depth, "the input's last size");

  EagerComposer eager(node);
  const int64_t blocks = (depth + block - 1) / block;
  const Term weights = node.input(1).reshape({columns, blocks, block * bits / 8});
  const Term scales = eager.term(node.input(2)).cast(float32).reshape({columns, blocks});
  Term zeros = node.optional_input(3);
  if (zeros == nullptr) {
    zeros = scales.scalar(1 << (bits - 1));
  } else {
    zeros = eager.term(zeros).reshape({columns, -1});
    if (zeros.element() == ElementType::uint8) zeros = unpack_zeros(zeros, bits, scales);
  }
  std::vector<Value*> operands = {x.cast(float32), weights, scales, zeros.cast(float32)};
  if (const Term bias = node.optional_input(5)) operands.push_back(bias.cast(float32));
  return node.add(ops::block_dense, operands, BlockDenseAttributes{bits}).cast(x.element());
}

// Only the gathered rows are ever unpacked.
Term gather_block_quantised(NodeContext& node) {
  const Term data = node.input(0);
  const Term indices = node.input(1);
  const int64_t bits = read_bits(node);
  const int rank = data.rank();
  const int gather_axis = normalise_axis(node.integer("gather_axis", 0), rank);
  const int block_axis = normalise_axis(node.integer("quantize_axis", 1), rank);
  const bool is_packed = node.data_type(data) == data_type_of(ElementType::uint8);
  if (gather_axis == block_axis) fail(ErrorKind::unsupported, "gathering along the blocks is not supported");
  if (is_packed && block_axis != rank - 1)
    fail(ErrorKind::unsupported, "uint8 data must have its blocks on the last axis");

  const auto gather = [&](Term x) { return x.gather(indices, gather_axis); };
  const Term integers = is_packed ? unpack(gather(data), bits) : gather(data);
  const Term scales = gather(node.input(2)).cast(ElementType::float32);
  Term zeros = node.optional_input(3);
  if (zeros == nullptr) {
    zeros = integers.scalar(is_packed ? 1 << (bits - 1) : 0);
  } else {
    zeros = is_packed ? unpack_zeros(gather(zeros), bits, scales) : gather(zeros);
  }
  const BlockAttributes blocks{.axis = block_axis < gather_axis ? block_axis : block_axis - rank,
                               .block = read_size(node, "block_size", 128)};
  return node.add(ops::dequantise_blocks, {integers, scales, zeros}, blocks).cast(node.input(2).element());
}

}  // namespace

ConverterTable quantised_block_converters() {
  return {{"com.microsoft.GatherBlockQuantized", gather_block_quantised},
          {"com.microsoft.MatMulNBits", mat_mul_n_bits}};
}

}  // namespace graphmill::onnx
