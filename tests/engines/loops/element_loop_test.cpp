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
#include "ops/elementwise/special_functions.h"
#include "ops/elementwise/unary.h"
#include "ops/nn/gradients.h"
#include "ops/quantised/quantisation.h"

namespace graphmill {
namespace {

using enum ElementType;

constexpr ElementType loop_types[] = {boolean, int8,   int16,   int32,    int64,   uint8,  uint16,
                                      uint32,  uint64, float16, bfloat16, float32, float64};
constexpr const Op* divisions[] = {&ops::div, &ops::floor_div, &ops::truncate_mod, &ops::floor_mod};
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
      if (&op == &ops::prelu && repeating == 0) continue;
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

// The scalar functions that judge float64 are themselves off by up to a step, and half floats may round the
// other way.
Tolerance stated_tolerance(const FastError& error, ElementType type) {
  using Floats = std::numeric_limits<float>;
  using Doubles = std::numeric_limits<double>;
  if (!is_float(type) || (error.steps == 0 && error.absolute == 0)) return exact;
  if (type == float32) return {.relative = error.steps * Floats::epsilon(), .absolute = error.absolute};
  if (type == float16) return {.relative = 0x1p-10, .absolute = 0x1p-24 + error.absolute};
  if (type == bfloat16) return {.relative = 0x1p-7, .absolute = 0x1p-133 + error.absolute};
  const bool is_subnormal = error.absolute < Floats::min();
  return {.relative = (error.steps + 1) * Doubles::epsilon(),
          .absolute = is_subnormal ? error.absolute / Floats::denorm_min() * 8 * Doubles::denorm_min()
                                   : error.absolute / Floats::epsilon() * Doubles::epsilon()};
}

Tensor without_zeros(const Tensor& integers) {
  Tensor changed = Tensor::copy_of(integers);
  const int64_t three = 3;
  for (int64_t index = 0; index < changed.size(); ++index) {
    if (changed.double_at(index) == 0)
      convert_elements(int64, &three, changed.type, changed.as<std::byte>() + (index * size_of(changed.type)),
                       1);
  }
  return changed;
}

bool accepts_type(const Op& op, ElementType element) {
  const TensorType type = {element, Dims{}};
  try {
    infer_types(op, {}, std::vector<TypeContext::Input>(op.required_inputs, {.type = &type}));
    return true;
  } catch (const Error&) {
    return false;
  }
}

TEST(ElementLoop, EveryFunctionMatchesInEveryType) {
  int tested = 0;
  for (const ElementType type : loop_types) {
    const Tensor first = loop_samples(type, 1);
    const Tensor second = loop_samples(type, 2);
    for (const ElementwiseFunction& function : elementwise_functions()) {
      if (!accepts_type(*function.op, type)) continue;
      std::vector<TwinInput> inputs = {first, second, first};
      inputs.resize(function.op->required_inputs);
      // An integer must not be divided by zero, nor zero be raised to a negative power.
      if (is_integer(type) && function.op == &ops::pow) inputs[0] = without_zeros(first);
      if (std::ranges::count(divisions, function.op) > 0 && is_integer(type))
        inputs[1] = without_zeros(second);
      check_loop(*function.op, inputs, {}, stated_tolerance(function.error, type));
      ++tested;
    }
  }
  EXPECT_GE(tested, 350);
}

// Among the samples above, few stretches of wide integers are free of the edges that take the scalar loop.
TEST(ElementLoop, DividesIntegersThatFitADouble) {
  std::mt19937_64 generator(1);
  const auto integers = [&](ElementType type, int bits) {
    std::vector<int64_t> values(sample_count);
    for (int64_t& value : values) {
      value = static_cast<int64_t>(generator()) >> (63 - (generator() % (bits + 1)));
      if (is_unsigned_integer(type)) value = std::abs(value);
    }
    return Tensor::from_integers(type, {sample_count}, values);
  };
  for (const auto& [type, bits] : {std::pair{int32, 30}, {int64, 51}, {uint64, 51}}) {
    for (const Op* op : divisions) check_loop(*op, {integers(type, bits), without_zeros(integers(type, 62))});
  }
}

TEST(ElementLoop, FailsOnAZeroDivisorAnywhere) {
  for (const ElementType type : {int8, uint16, int32, int64}) {
    for (const Op* op : divisions) {
      Graph graph;
      Value& x = graph.add_input("x", {type, Dims{1000}});
      const vector::ElementLoop loop = vector::element_loop_for(graph.add(*op, {&x, &x})).value();
      for (const int64_t place : {0, 600, 999}) {
        std::vector<int64_t> values(1000, 7);
        values[place] = 0;
        const Tensor divisors = Tensor::from_integers(type, {1000}, values);
        const Tensor results = Tensor::uninitialised(type, {1000});
        const vector::Run runs[] = {{.data = divisors.data}, {.data = divisors.data}};
        EXPECT_THROW(loop(runs, results.data, 1000), Error) << op->name;
      }
    }
  }
}

TEST(ElementLoop, AnglesKeepTheirDigitsNextToMultiplesOfPi) {
  for (const ElementType type : {float32, float64}) {
    std::vector<double> angles;
    for (double quarters = 1; std::ssize(angles) < sample_count; quarters = std::ceil(quarters * 1.011))
      angles.push_back(quarters * std::numbers::pi / 2);
    for (const Op* op : {&ops::sin, &ops::cos, &ops::tan}) {
      check_loop(*op, {Tensor::from_doubles(type, {sample_count}, angles)}, {},
                 stated_tolerance(function_of(*op)->error, type));
    }
  }
}

TEST(ElementLoop, ActivationsMatch) {
  for (const ElementType type : {float16, bfloat16, float32, float64}) {
    const Tensor x = loop_samples(type, 1);
    for (const ActivationDefinition& definition : activation_definitions())
      check_loop(ops::activate, {x}, usual_activation(definition.kind),
                 stated_tolerance(definition.facts->error, type));
    check_loop(ops::relu_gradient, {x, loop_samples(type, 2)}, ReluGradientAttributes{0.25F});
  }
}

TEST(ElementLoop, PowersMatchForAnyTypes) {
  for (const ElementType type : {float16, float32, float64, int8, int32, uint64}) {
    const Tensor base = is_float(type) ? loop_samples(type, 1) : without_zeros(loop_samples(type, 1));
    const Tolerance tolerance = stated_tolerance(function_of(ops::pow)->error, type);
    for (const ElementType exponents : {float32, float64, int8, int64, uint64}) {
      check_loop(ops::pow, {base, loop_samples(exponents, 2)}, {}, tolerance);
      for (const double exponent : {2.0, 3.0, 0.5, -0.5, -1.0, 2.2})
        check_loop(ops::pow, {base, as_constant(Tensor::from_doubles(exponents, {}, {exponent}))}, {},
                   tolerance);
    }
  }
}

TEST(ElementLoop, WholePowersOfWholeFloatsAreExact) {
  std::vector<double> bases;
  std::vector<double> exponents;
  for (int64_t index = 0; index < sample_count; ++index) {
    bases.push_back(static_cast<double>(index % 31) - 15);
    exponents.push_back(static_cast<double>(index % 7));
  }
  check_loop(ops::pow, {Tensor::from_doubles(float32, {sample_count}, bases),
                        Tensor::from_doubles(float32, {sample_count}, exponents)});
}

TEST(ElementLoop, QuantisationMatches) {
  const Tensor reals = loop_samples(float32, 1);
  const Tensor scales = loop_samples(float32, 2);
  const TwinInput scale = as_constant(Tensor::from_doubles(float32, {}, {0.2}));
  for (const ElementType type : {int8, uint8, int16, uint16, int32}) {
    const TwinInput zero = as_constant(Tensor::from_integers(type, {}, {5}));
    check_loop(ops::dequantise, {loop_samples(type, 3), scales, loop_samples(type, 4)});
    check_loop(ops::dequantise, {loop_samples(type, 3), scale, zero});
    if (type == int32) continue;
    check_loop(ops::quantise, {reals, scales, loop_samples(type, 4)}, QuantiseAttributes{});
    check_loop(ops::quantise, {reals, scale, zero}, QuantiseAttributes{});
  }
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
