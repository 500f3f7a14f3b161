// What engines, passes and tests may ask about the elementwise functions. definition.h says how to add one.
#pragma once

#include <array>

#include "ir/op.h"

namespace graphmill {

// The element types of a function's inputs. All its inputs have the same one.
enum class Takes : std::uint8_t { floats, numbers, integers, booleans, anything };

// How far a fast formula may be from the exact one in float32. Tests hold it to this over the whole range,
// and in float64 to about as many steps of that type.
struct FastError {
  double steps = 0;  // Relative, in units of float32's epsilon.
  double absolute = 0;
};

struct FunctionFacts {
  std::string_view summary;
  std::string_view inputs = "x";
  Takes takes = Takes::floats;
  // It is a step function, so its result must not be computed from unrounded half floats.
  bool jumps = false;
  // These go to the op's record, which explains them.
  InputSet linear_inputs = 0;
  bool is_commutative = false;
  InputSet factor_inputs = 0;
  InputSet copied_inputs = 0;
  std::optional<double> neutral_element;
  bool is_involution = false;
  Value* (*unchanged_input)(const Node&) = nullptr;
  FastError error;
  // The time that the fast formula takes in float32, in units of one float added.
  int cost = 1;
  // For integers it fails on a zero divisor, so that its loop must look before it computes.
  bool divides = false;
};

// The formulas of an activation take up to two numbers after x, which an Activation holds as alpha and beta.
struct ActivationParameter {
  std::string_view name;
  float usual = 0;
};

struct ActivationFacts {
  std::string_view summary;
  std::array<ActivationParameter, 2> parameters;
  FastError error;
  int cost = 1;

  constexpr int parameter_count() const {
    return parameters[0].name.empty() ? 0 : parameters[1].name.empty() ? 1 : 2;
  }
};

// Engines index their loops by this.
enum class FunctionId : std::uint8_t {
#define GRAPHMILL_FUNCTION(Name, name, ...) name,
#include "ops/elementwise/functions.def"
#undef GRAPHMILL_FUNCTION
};

struct ElementwiseFunction {
  FunctionId id;
  const Op* op;
  bool has_fast_formula;
  FastError error;
  int cost;
};

// Whether the struct of a definition has a fast formula.
template <typename Definition>
concept HasFastFormula = requires(float x) { Definition::fast(x); } || requires(float x) {
  Definition::fast(x, x);
} || requires(float x) { Definition::fast(x, x, x); };

std::span<const ElementwiseFunction> elementwise_functions();
// Null unless the op is such a function.
const ElementwiseFunction* function_of(const Op& op);

// All ops of this folder.
void register_elementwise_ops(OpList& list);

}  // namespace graphmill
