// Ops that change variables in place: the steps of optimisers, and scatters. They check everything before
// their first write.
#pragma once

#include <array>

#include "ops/indexing/scatter.h"
#include "ops/state/variables.h"

namespace graphmill {

// The formulas are TensorFlow's. Optimise's summary lists each rule's variables and scalars.
enum class OptimiserRule : std::uint8_t {
  descent,
  momentum,
  keras_momentum,
  adagrad,
  rms_prop,
  centred_rms_prop,
  adam,
  amsgrad,
  ada_max,
  adadelta,
  ftrl,
  scaled_ftrl,  // The linear term is multiplied by the rate.
  proximal_descent,
  proximal_adagrad,
};

struct OptimiserAttributes {
  OptimiserRule rule = OptimiserRule::descent;
  // The weights first.
  std::vector<std::string> variables;
  // For the two momentum rules and adam.
  bool nesterov = false;
  // For adagrad: the squares are only read.
  bool keeps_squares = false;
  void visit(AttributeVisitor& visitor) {
    visitor.choice(
        "rule", rule,
        {"descent", "momentum", "keras_momentum", "adagrad", "rms_prop", "centred_rms_prop", "adam",
         "amsgrad", "ada_max", "adadelta", "ftrl", "scaled_ftrl", "proximal_descent", "proximal_adagrad"});
    visitor.list("variables", variables);
    visitor.field("nesterov", nesterov);
    visitor.field("keep_squares", keeps_squares);
  }
};

struct ScatterVariableAttributes {
  VariableAttributes variable;
  ScatterAttributes scatter;
  void visit(AttributeVisitor& visitor) {
    variable.visit(visitor);
    scatter.visit(visitor);
  }
};

constexpr int max_optimiser_variables = 4;
constexpr int max_optimiser_scalars = 6;

// How many variables the rule has, the weights included.
int variable_count(OptimiserRule rule);

// What the kernels of one Optimise step work on. Making one does all the checks.
struct OptimiserStep {
  explicit OptimiserStep(const KernelContext& context);

  // Where row `position` of the gradient starts in the variables. A dense gradient is a single row.
  int64_t start_of(int64_t position) const {
    return indices != nullptr ? indices->integer_at(position) * row_length : 0;
  }

  const OptimiserAttributes& attributes;
  const TensorView& gradient;
  // Null for a dense gradient.
  const TensorView* indices;
  int64_t rows = 1;
  int64_t row_length = 0;
  std::array<void*, max_optimiser_variables> variables{};
  // Adam's rate already holds the correction of its bias.
  std::array<double, max_optimiser_scalars> scalars{};
};

namespace ops {
extern const Op optimise;
extern const Op scatter_variable;
}  // namespace ops

void register_optimiser_ops(OpList& list);

}  // namespace graphmill
