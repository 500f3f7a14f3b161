// The "elementwise" family: float32 functions of one input, and of two or three broadcast ones.
#include "engines/vector/elementwise_loops.h"
#include "engines/vector/gradient_loops.h"
#include "engines/vector/simple_offer.h"
#include "ops/binary.h"
#include "ops/gradients.h"
#include "ops/unary.h"

namespace graphmill::vector {
namespace {

constexpr std::string_view family = "elementwise";

// `Function` is an Activation or a UnaryFunction.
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
      apply(function_, source + begin, target + begin, end - begin);
    });
  }

 private:
  Function function_;
};

class BinaryKernel final : public Kernel {
 public:
  explicit BinaryKernel(BinaryFunction function) : function_(function) {}

  void run(KernelContext& context) const override {
    for_each_broadcast_run(
        *context.workers, context.inputs, context.output(),
        [&](const Runs& runs, float* target, int64_t count) { apply(function_, runs, target, count); });
  }

 private:
  BinaryFunction function_;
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

std::optional<UnaryFunction> power_function(const Tensor* exponent) {
  if (exponent == nullptr || exponent->size() != 1) return std::nullopt;
  const double value = exponent->double_at(0);
  if (value == 2) return UnaryFunction::square;
  if (value == 3) return UnaryFunction::cube;
  if (value == 0.5) return UnaryFunction::power_half;
  if (value == -1) return UnaryFunction::reciprocal;
  return std::nullopt;
}

std::optional<UnaryFunction> unary_function(const Node& node) {
  if (node.is(ops::neg)) return UnaryFunction::neg;
  if (node.is(ops::abs)) return UnaryFunction::abs;
  if (node.is(ops::floor)) return UnaryFunction::floor;
  if (node.is(ops::ceil)) return UnaryFunction::ceil;
  if (node.is(ops::round)) return UnaryFunction::round;
  if (node.is(ops::reciprocal)) return UnaryFunction::reciprocal;
  if (node.is(ops::sqrt)) return UnaryFunction::sqrt;
  if (node.is(ops::exp)) return UnaryFunction::exp;
  if (node.is(ops::log)) return UnaryFunction::log;
  if (node.is(ops::erf)) return UnaryFunction::erf;
  if (node.is(ops::softplus)) return UnaryFunction::softplus;
  if (node.is(ops::pow)) return power_function(node.input(1).constant());
  return std::nullopt;
}

std::optional<BinaryFunction> binary_function(const Node& node) {
  if (node.is(ops::add)) return BinaryFunction::add;
  if (node.is(ops::sub)) return BinaryFunction::sub;
  if (node.is(ops::mul)) return BinaryFunction::mul;
  if (node.is(ops::div)) return BinaryFunction::div;
  if (node.is(ops::max)) return BinaryFunction::max;
  if (node.is(ops::min)) return BinaryFunction::min;
  if (node.is(ops::prelu)) return BinaryFunction::prelu;
  return std::nullopt;
}

}  // namespace

void offer_elementwise(const Node& node, std::vector<Offer>& offers) {
  if (node.output_count() != 1 || !is_float32(node.output())) return;
  if (node.is(ops::activate)) {
    offers.push_back(
        simple_offer<MapKernel<Activation>>(family, input_bit(0), node.attributes<Activation>()));
  } else if (node.is(ops::relu_gradient)) {
    offers.push_back(simple_offer<ReluGradientKernel>(family, input_bit(0) | input_bit(1)));
  } else if (node.is(ops::where)) {
    offers.push_back(simple_offer<WhereKernel>(family, input_bit(1) | input_bit(2)));
  } else if (const auto unary = unary_function(node)) {
    offers.push_back(simple_offer<MapKernel<UnaryFunction>>(family, input_bit(0), *unary));
  } else if (const auto binary = binary_function(node)) {
    offers.push_back(simple_offer<BinaryKernel>(family, input_bit(0) | input_bit(1), *binary));
  }
}

}  // namespace graphmill::vector
