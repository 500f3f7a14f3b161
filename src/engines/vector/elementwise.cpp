// The "elementwise" family: float32 functions of one input, of two or three broadcast ones, and programs of
// such functions.
#include <algorithm>
#include <variant>

#include "engines/vector/elementwise_loops.h"
#include "engines/vector/gradient_loops.h"
#include "engines/vector/simple_offer.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/fused_elementwise.h"
#include "ops/nn/gradients.h"

namespace graphmill::vector {
namespace {

constexpr std::string_view family = "elementwise";

// `Function` is an Activation, a Power, or the FunctionId of a function of one input.
template <typename Function>
class MapKernel final : public Kernel {
 public:
  explicit MapKernel(Function function) : function_(function) {}

  void run(KernelContext& context) const override {
    // The output stands in for the input's shape, to which Pow's exponent may add axes of size 1.
    const TensorView& output = context.output();
    const float* source = context.input(0).as<float>();
    float* target = output.as<float>();
    for_each_range(*context.workers, output.size(), 2, [&](int64_t begin, int64_t end) {
      if constexpr (std::is_same_v<Function, FunctionId>) {
        apply(function_, {{{.data = source + begin}}}, target + begin, end - begin);
      } else {
        apply(function_, source + begin, target + begin, end - begin);
      }
    });
  }

 private:
  Function function_;
};

class BroadcastKernel final : public Kernel {
 public:
  explicit BroadcastKernel(FunctionId function) : function_(function) {}

  void run(KernelContext& context) const override {
    for_each_broadcast_run(
        *context.workers, context.inputs, context.output(),
        [&](const Runs& runs, float* target, int64_t count) { apply(function_, runs, target, count); });
  }

 private:
  FunctionId function_;
};

class ReluGradientKernel final : public Kernel {
 public:
  void run(KernelContext& context) const override {
    const float leak = context.attributes<ReluGradientAttributes>().leak;
    for_each_broadcast_run(
        *context.workers, context.inputs, context.output(),
        [&](const Runs& runs, float* target, int64_t count) { relu_gradient(runs, leak, target, count); });
  }
};

class WhereKernel final : public Kernel {
 public:
  void run(KernelContext& context) const override {
    for_each_broadcast_run(*context.workers, context.inputs, context.output(), choose);
  }
};

using AnyFunction = std::variant<FunctionId, Activation, Power>;

// Takes a tile through all instructions before the next, so that inner values stay in the nearest cache. The
// loops are those of the single ops, and so are the bits.
class FusedKernel final : public Kernel {
 public:
  struct Instruction {
    AnyFunction function;
    int target;
    int operand_count;
    FusedOperands operands;
  };

  explicit FusedKernel(std::vector<Instruction> instructions) : instructions_(std::move(instructions)) {}

  void run(KernelContext& context) const override {
    for_each_broadcast_run(
        *context.workers, context.inputs, context.output(),
        [&](const Runs& inputs, float* output, int64_t count) { run_tile(context, inputs, output, count); },
        {.operations = std::ssize(instructions_), .needs_tiles = true});
  }

 private:
  static_assert(max_fused_values <= max_run_operands);

  static void execute(const AnyFunction& function, const Runs& runs, float* target, int64_t count) {
    if (const auto* id = std::get_if<FunctionId>(&function)) return apply(*id, runs, target, count);
    const float* source = dense_floats(runs[0], target, count);
    if (const auto* power = std::get_if<Power>(&function)) return apply(*power, source, target, count);
    apply(std::get<Activation>(function), source, target, count);
  }

  void run_tile(const KernelContext& context, Runs inputs, float* output, int64_t count) const {
    alignas(buffer_alignment) float registers[max_fused_values][longest_tile];
    alignas(buffer_alignment) float widened[max_fused_values][longest_tile];
    static constexpr float truths[] = {0, 1};
    for (int index = 0; index < context.input_count(); ++index) {
      if (context.input(index).type != ElementType::boolean) continue;
      choose({inputs[index], {&truths[1], true}, {&truths[0], true}}, widened[index], count);
      inputs[index] = {widened[index]};
    }
    const auto run_of = [&](const FusedOperand& operand) {
      if (operand.kind == FusedOperand::Kind::in_register) return Run{registers[operand.index]};
      return operand.kind == FusedOperand::Kind::input ? inputs[operand.index] : Run{&operand.number, true};
    };
    Runs runs;
    for (const Instruction& instruction : instructions_) {
      for (int index = 0; index < instruction.operand_count; ++index)
        runs[index] = run_of(instruction.operands[index]);
      const bool is_last = &instruction == &instructions_.back();
      execute(instruction.function, runs, is_last ? output : registers[instruction.target], count);
    }
  }

  std::vector<Instruction> instructions_;
};

std::optional<Power> power_of(double exponent) {
  if (exponent == 2) return Power::square;
  if (exponent == 3) return Power::cube;
  if (exponent == 0.5) return Power::half;
  if (exponent == -1) return Power::inverse;
  return std::nullopt;
}

// `exponent` is Pow's, where it is one known number.
std::optional<AnyFunction> function_of(const Op& op, const Attributes& attributes,
                                       std::optional<double> exponent) {
  if (&op == &ops::activate) return attributes.as<Activation>();
  if (const ElementwiseFunction* function = fast_function_of(op)) return function->id;
  if (&op == &ops::pow && exponent) return power_of(*exponent);
  return std::nullopt;
}

std::optional<AnyFunction> function_of(const Node& node) {
  const Tensor* exponent = node.is(ops::pow) ? node.input(1).constant() : nullptr;
  const bool is_number = exponent != nullptr && exponent->size() == 1;
  return function_of(node.op(), node.fields(),
                     is_number ? std::optional(exponent->double_at(0)) : std::nullopt);
}

void offer_fused(const Node& node, std::vector<Offer>& offers) {
  std::vector<FusedKernel::Instruction> instructions;
  for (const FusedInstruction& instruction : node.attributes<FusedElementwiseAttributes>().instructions) {
    const FusedOperand& second = instruction.operands[1];
    const bool is_number = second.kind == FusedOperand::Kind::number;
    const std::optional<AnyFunction> function =
        function_of(*instruction.op, instruction.attributes,
                    is_number ? std::optional<double>(second.number) : std::nullopt);
    if (!function) return;
    instructions.push_back({.function = *function,
                            .target = instruction.target,
                            .operand_count = instruction.op->required_inputs,
                            .operands = instruction.operands});
  }
  offers.push_back({.family = family,
                    .cost = vector_cost,
                    .in_place_inputs = node.op().in_place_inputs,
                    .build = [program = std::move(instructions)](Packer& /*packer*/) {
                      return std::make_unique<const FusedKernel>(program);
                    }});
}

Offer offer_of(const Op& op, const AnyFunction& function) {
  if (const auto* id = std::get_if<FunctionId>(&function)) {
    return op.required_inputs == 1 ? simple_offer<MapKernel<FunctionId>>(family, op.in_place_inputs, *id)
                                   : simple_offer<BroadcastKernel>(family, op.in_place_inputs, *id);
  }
  if (const auto* power = std::get_if<Power>(&function))
    return simple_offer<MapKernel<Power>>(family, input_bit(0), *power);
  return simple_offer<MapKernel<Activation>>(family, input_bit(0), std::get<Activation>(function));
}

}  // namespace

void offer_elementwise(const Node& node, std::vector<Offer>& offers) {
  if (node.output_count() != 1 || !is_float32(node.output())) return;
  if (node.is(ops::fused_elementwise)) {
    offer_fused(node, offers);
  } else if (node.is(ops::relu_gradient)) {
    offers.push_back(simple_offer<ReluGradientKernel>(family, input_bit(0) | input_bit(1)));
  } else if (node.is(ops::where)) {
    offers.push_back(simple_offer<WhereKernel>(family, input_bit(1) | input_bit(2)));
  } else if (const std::optional<AnyFunction> function = function_of(node)) {
    offers.push_back(offer_of(node.op(), *function));
  }
}

}  // namespace graphmill::vector
