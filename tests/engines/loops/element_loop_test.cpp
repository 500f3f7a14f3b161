// Each element loop against its op's plain kernel, without the kernels that call it.
#include "engines/vector/elementwise/element_loop.h"

#include <hwy/targets.h>

#include <bit>
#include <cmath>
#include <cstring>

#include "engines/twin.h"
#include "ir/evaluate.h"
#include "ir/text.h"
#include "ops/elementwise/activation.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/functions.h"
#include "ops/elementwise/unary.h"
#include "ops/nn/gradients.h"

namespace graphmill {
namespace {

using enum ElementType;

constexpr ElementType loop_types[] = {boolean, int8,   int16,   int32,    int64,   uint8,  uint16,
                                      uint32,  uint64, float16, bfloat16, float32, float64};
constexpr int64_t sample_count = 2400;

// Ordinary numbers, the edges of every type, and arbitrary bits.
Tensor loop_samples(ElementType type, unsigned seed) {
  Random random(seed);
  std::mt19937_64 generator(seed);
  Tensor samples = Tensor::uninitialised(type, {sample_count});
  for (int64_t index = 0; index < sample_count; ++index) {
    std::byte* element = samples.as<std::byte>() + (index * size_of(type));
    const std::uint64_t bits = generator();
    const double sign = random.coin() ? 1 : -1;
    const int64_t edge =
        (std::uint64_t{1} << random.pick({0, 7, 8, 15, 16, 24, 31, 32, 53, 63})) - (bits % 2);
    const double numbers[] = {
        std::ldexp(static_cast<double>(bits), -61), static_cast<double>(bits % 20) / 2,
        std::ldexp(static_cast<double>(bits), static_cast<int>(random.integer(-90, -54))),
        random.pick<double>({0, 1, NAN, INFINITY, 65504, 65520, 0x1p-25, 0x1p64, 1e-40, 1e-310}),
        static_cast<double>(edge)};
    const int64_t choice = random.integer(0, type == boolean ? 3 : 5);
    if (choice == 5) {
      std::memcpy(element, &bits, size_of(type));
    } else if (choice == 4 && is_integer(type)) {
      std::memcpy(element, &edge, size_of(type));
    } else {
      const double number = type == boolean ? sign + 1 : sign * numbers[choice];
      convert_elements(float64, &number, type, element, 1);
    }
  }
  return samples;
}

bool agree(const Tensor& found, const Tensor& expected, int64_t index, Tolerance tolerance) {
  const size_t size = size_of(found.type);
  if (std::memcmp(found.as<std::byte>() + (index * size), expected.as<std::byte>() + (index * size), size) ==
      0)
    return true;
  if (!is_float(found.type)) return false;
  const double value = found.double_at(index);
  const double wanted = expected.double_at(index);
  if (value == 0 && wanted == 0) return false;
  return tolerance.accepts(value, wanted);
}

// One node on inputs of sample_count elements, or of one, which repeats.
class LoopTrial {
 public:
  LoopTrial(const Op& op, const std::vector<TwinInput>& inputs, const Attributes& attributes) {
    std::vector<Value*> values;
    std::vector<const TensorView*> views;
    for (const TwinInput& input : inputs) {
      inputs_.push_back(*input.tensor);
      views.push_back(&*input.tensor);
      values.push_back(input.is_constant
                           ? &graph_.add_constant(*input.tensor)
                           : &graph_.add_input(fmt::format("input{}", values.size()),
                                               {input.tensor->type, dims_of(input.tensor->shape)}));
    }
    node_ = &graph_.add(op, values, attributes);
    expected_ = evaluate(op, views, node_->fields()).front();
  }

  // Empty if all is well.
  std::string fault(Tolerance tolerance) const {
    const std::optional<vector::ElementLoop> loop = vector::element_loop_for(*node_);
    if (!loop) return "there is no loop";
    const Tensor whole = run(*loop, sample_count, -1);
    for (int64_t index = 0; index < sample_count; ++index) {
      const int64_t place = index % expected_.size();
      if (place == index ? agree(whole, expected_, index, tolerance)
                         : std::memcmp(element(whole, index), whole.data, size_of(whole.type)) == 0)
        continue;
      std::string operands;
      for (const Tensor& input : inputs_)
        operands += fmt::format(" {} {}", name_of(input.type), input.double_at(index % input.size()));
      return fmt::format("{} gives {} {}, not {}", operands, name_of(whole.type), whole.double_at(index),
                         expected_.double_at(place));
    }
    for (int overwritten = -1; overwritten < loop->operand_count; ++overwritten) {
      if (overwritten >= 0 && inputs_[overwritten].bytes() != whole.bytes()) continue;
      const Tensor pieces = run(*loop, 1, overwritten);
      for (int64_t index = 0; index < sample_count; ++index) {
        if (!agree(pieces, whole, index, exact))
          return fmt::format("short stretches differ, over input {}", overwritten);
      }
    }
    return {};
  }

 private:
  static std::byte* element(const TensorView& tensor, int64_t index) {
    return static_cast<std::byte*>(tensor.data) + (index * size_of(tensor.type));
  }

  // In ever longer stretches from the end, so that a write past one spoils another.
  Tensor run(const vector::ElementLoop& loop, int64_t length, int overwritten) const {
    Tensor found = Tensor::uninitialised(expected_.type, {sample_count});
    if (overwritten >= 0) std::memcpy(found.data, inputs_[overwritten].data, found.bytes());
    for (int64_t end = sample_count; end > 0; end -= length++) {
      const int64_t start = std::max<int64_t>(end - length, 0);
      std::vector<vector::Run> runs;
      for (int index = 0; index < loop.operand_count; ++index) {
        const bool repeats = inputs_[index].size() == 1;
        runs.push_back(
            {element(index == overwritten ? found : inputs_[index], repeats ? 0 : start), repeats});
      }
      loop(runs.data(), element(found, start), end - start);
    }
    return found;
  }

  Graph graph_;
  const Node* node_;
  std::vector<Tensor> inputs_;
  Tensor expected_;
};

// On each instruction set, with all inputs whole and with each of them repeating.
void check_loop(const Op& op, const std::vector<TwinInput>& inputs, const Attributes& attributes = {},
                Tolerance tolerance = exact) {
  for (int repeating = -1; repeating < std::ssize(inputs); ++repeating) {
    std::vector<TwinInput> given = inputs;
    if (repeating >= 0) {
      const Tensor& whole = *inputs[repeating].tensor;
      if (whole.size() == 1) continue;
      given[repeating] = Tensor::copy_of({whole.type, {1}, whole.data});
    }
    const LoopTrial trial(op, given, attributes);
    for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
      hwy::SetSupportedTargetsForTest(target);
      EXPECT_EQ(trial.fault(tolerance), "")
          << op.name << " {" << print_attributes(op, attributes) << "} on " << hwy::TargetName(target);
    }
    hwy::SetSupportedTargetsForTest(0);
  }
}

Tolerance stated_tolerance(const FastError& error) {
  return {.relative = error.steps * std::numeric_limits<float>::epsilon(), .absolute = error.absolute};
}

TEST(ElementLoop, FloatFunctionsMatch) {
  for (const ElementwiseFunction& function : elementwise_functions()) {
    if (!function.has_fast_formula || function.op == &ops::where) continue;
    std::vector<TwinInput> inputs = {loop_samples(float32, 1), loop_samples(float32, 2)};
    inputs.resize(function.op->required_inputs);
    if (function.op == &ops::prelu) continue;
    check_loop(*function.op, inputs, {}, stated_tolerance(function.error));
  }
  check_loop(ops::relu_gradient, {loop_samples(float32, 1), loop_samples(float32, 2)},
             ReluGradientAttributes{0.25F});
}

TEST(ElementLoop, ActivationsMatch) {
  for (const ActivationDefinition& definition : activation_definitions()) {
    check_loop(ops::activate, {loop_samples(float32, 1)}, usual_activation(definition.kind),
               stated_tolerance(definition.facts->error));
  }
}

TEST(ElementLoop, PowersMatch) {
  for (const double exponent : {2.0, 3.0, 0.5, -1.0}) {
    check_loop(ops::pow,
               {loop_samples(float32, 1), as_constant(Tensor::from_doubles(float32, {}, {exponent}))}, {},
               stated_tolerance({.steps = 1, .absolute = std::numeric_limits<float>::denorm_min()}));
  }
}

TEST(ElementLoop, LogicMatches) {
  for (const Op* op : {&ops::logical_and, &ops::logical_or, &ops::logical_xor})
    check_loop(*op, {loop_samples(boolean, 1), loop_samples(boolean, 2)});
  check_loop(ops::logical_not, {loop_samples(boolean, 1)});
}

TEST(ElementLoop, WhereMovesEveryType) {
  for (const ElementType type : loop_types)
    check_loop(ops::where, {loop_samples(boolean, 1), loop_samples(type, 2), loop_samples(type, 3)});
}

TEST(ElementLoop, EveryCastMatches) {
  for (const ElementType from : loop_types) {
    const Tensor x = loop_samples(from, 1);
    for (const ElementType to : loop_types) check_loop(ops::cast, {x}, CastAttributes{to});
  }
}

}  // namespace
}  // namespace graphmill
