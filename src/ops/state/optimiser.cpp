#include "ops/state/optimiser.h"

#include <algorithm>
#include <cmath>

#include "base/wording.h"
#include "ops/common/operands.h"
#include "ops/common/size_rules.h"
#include "ops/common/strided_walk.h"

namespace graphmill {
namespace {

constexpr int indices_input = 1;
constexpr int first_scalar_input = 2;

struct Counts {
  int variables;
  int scalars;
};

Counts counts_of(OptimiserRule rule) {
  constexpr Counts counts[] = {{1, 1}, {2, 2}, {2, 2}, {2, 2}, {3, 4}, {4, 4}, {3, 6},
                               {4, 6}, {3, 5}, {3, 3}, {3, 5}, {3, 5}, {1, 3}, {2, 3}};
  static_assert(std::size(counts) == static_cast<size_t>(OptimiserRule::proximal_adagrad) + 1);
  return counts[static_cast<size_t>(rule)];
}

// The value, in memory that is the variable's alone.
const Tensor& writable_value(const KernelContext& context, const std::string& name) {
  auto& variable = context.resources->state.named<Variable>(name);
  if (!variable.value) {
    fail(ErrorKind::bad_input, "variable '{}' is uninitialised; give it a value with {} or {}", name,
         option("checkpoint"), option("init"));
  }
  if (!variable.is_writable) {
    variable.value = Tensor::copy_of(*variable.value);
    variable.is_writable = variable.value->type != ElementType::string;
  }
  ++variable.writes;
  return *variable.value;
}

void infer_optimise(TypeContext& context) {
  const auto& attributes = context.attributes<OptimiserAttributes>();
  const Counts counts = counts_of(attributes.rule);
  const std::vector<std::string>& names = attributes.variables;
  if (std::ssize(names) != counts.variables || context.input_count() != first_scalar_input + counts.scalars)
    fail(ErrorKind::bad_model, "the rule takes {} variables and {} scalars", counts.variables,
         counts.scalars);
  for (const std::string& name : names) {
    if (std::ranges::count(names, name) > 1) fail(ErrorKind::bad_model, "variable '{}' has two roles", name);
  }
  const TensorType& gradient = context.input(0);
  require_float(gradient, "the gradient");
  for (int index = first_scalar_input; index < context.input_count(); ++index) {
    if (!context.has_input(index)) fail(ErrorKind::bad_model, "input {} is missing", index);
    require_float(context.input(index), "a parameter of the optimiser");
    require_element_count(context.input(index), 1, "a parameter of the optimiser");
  }
  if (context.has_input(indices_input)) {
    const TensorType& indices = context.input(indices_input);
    require_index_type(indices, "the indices");
    require_rank(indices, 1, "the indices");
    if (gradient.has_rank(0)) fail(ErrorKind::bad_model, "a scalar gradient has no rows");
    if (gradient.shape && indices.shape)
      require_equal(gradient.dim(0), indices.dim(0), "the gradient's rows");
  }
  context.add_output({ElementType::boolean, Dims{}});
}

// One element of each variable.
using Elements = std::array<double, max_optimiser_variables>;

double blend(double old, double fresh, double decay) {
  return old + ((fresh - old) * (1 - decay));
}

// Moves towards zero by `amount`, and stops there.
double shrink(double value, double amount) {
  return std::copysign(std::max(std::abs(value) - amount, 0.0), value);
}

void apply_rms_prop(const OptimiserStep& step, double gradient, Elements& elements) {
  const auto [rate, decay, momentum, epsilon] =
      std::tie(step.scalars[0], step.scalars[1], step.scalars[2], step.scalars[3]);
  const bool is_centred = step.attributes.rule == OptimiserRule::centred_rms_prop;
  double& square = elements[is_centred ? 2 : 1];
  double& velocity = elements[is_centred ? 3 : 2];
  square = blend(square, gradient * gradient, decay);
  if (is_centred) elements[1] = blend(elements[1], gradient, decay);
  const double variance = is_centred ? square - (elements[1] * elements[1]) : square;
  velocity = (velocity * momentum) + (rate * gradient / std::sqrt(variance + epsilon));
  elements[0] -= velocity;
}

void apply_adam(const OptimiserStep& step, double gradient, Elements& elements) {
  const auto& [first_power, second_power, rate, beta1, beta2, epsilon] = step.scalars;
  auto& [weight, mean, square, peak] = elements;
  mean = blend(mean, gradient, beta1);
  square = blend(square, gradient * gradient, beta2);
  peak = step.attributes.rule == OptimiserRule::amsgrad ? std::max(square, peak) : square;
  const double direction = step.attributes.nesterov ? blend(mean, gradient, beta1) : mean;
  weight -= rate * direction / (std::sqrt(peak) + epsilon);
}

void apply_ftrl(const OptimiserStep& step, double gradient, Elements& elements) {
  const auto& [rate, l1, l2, shrinkage, power, no_scalar] = step.scalars;
  auto& [weight, squares, linear, no_variable] = elements;
  const auto root = [power = power](double sum) {
    return power == -0.5 ? std::sqrt(sum) : std::pow(sum, -power);
  };
  const bool is_scaled = step.attributes.rule == OptimiserRule::scaled_ftrl;
  const double scale = is_scaled ? rate : 1;
  const double divisor = is_scaled ? 1 : rate;
  const double before = root(squares);
  squares += gradient * gradient;
  const double after = root(squares);
  linear += ((gradient + (2 * shrinkage * weight)) * scale) - ((after - before) / divisor * weight);
  const double excess = shrink(linear, l1 * scale);
  weight = excess == 0 ? 0 : -excess / ((after / divisor) + (2 * l2 * scale));
}

void apply_rule(const OptimiserStep& step, double gradient, Elements& elements) {
  using enum OptimiserRule;
  const auto& scalars = step.scalars;
  const bool nesterov = step.attributes.nesterov;
  double& weight = elements[0];
  double& first = elements[1];
  double& second = elements[2];
  double rate = scalars[0];
  switch (step.attributes.rule) {
    case descent:
      weight -= rate * gradient;
      return;
    case momentum:
      first = (first * scalars[1]) + gradient;
      weight -= rate * (nesterov ? gradient + (first * scalars[1]) : first);
      return;
    case keras_momentum:
      first = (first * scalars[1]) - (rate * gradient);
      weight += nesterov ? (first * scalars[1]) - (rate * gradient) : first;
      return;
    case adagrad:
      if (!step.attributes.keeps_squares) first += gradient * gradient;
      weight -= rate * gradient / (std::sqrt(first) + scalars[1]);
      return;
    case rms_prop:
    case centred_rms_prop:
      return apply_rms_prop(step, gradient, elements);
    case adam:
    case amsgrad:
      return apply_adam(step, gradient, elements);
    case ada_max:
      first = blend(first, gradient, scalars[2]);
      second = std::max(second * scalars[3], std::abs(gradient));
      weight -= scalars[1] / (1 - scalars[0]) * first / (second + scalars[4]);
      return;
    case adadelta: {
      first = blend(first, gradient * gradient, scalars[1]);
      const double change = std::sqrt((second + scalars[2]) / (first + scalars[2])) * gradient;
      second = blend(second, change * change, scalars[1]);
      weight -= rate * change;
      return;
    }
    case ftrl:
    case scaled_ftrl:
      return apply_ftrl(step, gradient, elements);
    case proximal_adagrad:
      first += gradient * gradient;
      rate /= std::sqrt(first);
      [[fallthrough]];
    case proximal_descent:
      weight =
          shrink(weight - (rate * gradient), rate * std::max(scalars[1], 0.0)) / (1 + (rate * scalars[2]));
      return;
  }
}

// Updates `count` elements, a chunk at most, in double precision.
void update_chunk(const OptimiserStep& step, int64_t gradient_start, int64_t variable_start, int64_t count) {
  using Chunk = std::array<double, elementwise_chunk>;
  const ElementType type = step.gradient.type;
  const size_t variables = step.attributes.variables.size();
  const auto start_in = [&](size_t variable) {
    return static_cast<std::byte*>(step.variables[variable]) + (variable_start * size_of(type));
  };
  Chunk gradients;
  std::array<Chunk, max_optimiser_variables> chunks;
  convert_elements(type, address_of(step.gradient, gradient_start), ElementType::float64, gradients.data(),
                   count);
  for (size_t variable = 0; variable < variables; ++variable)
    convert_elements(type, start_in(variable), ElementType::float64, chunks[variable].data(), count);
  for (int64_t index = 0; index < count; ++index) {
    Elements elements{};
    for (size_t variable = 0; variable < variables; ++variable) elements[variable] = chunks[variable][index];
    apply_rule(step, gradients[index], elements);
    for (size_t variable = 0; variable < variables; ++variable) chunks[variable][index] = elements[variable];
  }
  for (size_t variable = 0; variable < variables; ++variable)
    convert_elements(ElementType::float64, chunks[variable].data(), type, start_in(variable), count);
}

void run_optimise(KernelContext& context) {
  const OptimiserStep step(context);
  for (int64_t row = 0; row < step.rows; ++row) {
    for (int64_t done = 0; done < step.row_length; done += elementwise_chunk) {
      update_chunk(step, (row * step.row_length) + done, step.start_of(row) + done,
                   std::min(elementwise_chunk, step.row_length - done));
    }
  }
  *context.output().as<bool>() = true;
}

void check_scatter(const ScatterAttributes& attributes, const TensorType& target, const TensorType& indices,
                   const TensorType& updates) {
  const std::array<TypeContext::Input, 3> inputs{{{&target}, {&indices}, {&updates}}};
  infer_types(ops::scatter, attributes, inputs);
}

void infer_scatter_variable(TypeContext& context) {
  const auto& attributes = context.attributes<ScatterVariableAttributes>();
  check_scatter(attributes.scatter, attributes.variable.type, context.input(0), context.input(1));
  context.add_output({ElementType::boolean, Dims{}});
}

void run_scatter_variable(KernelContext& context) {
  const auto& [declared, scatter] = context.attributes<ScatterVariableAttributes>();
  const Tensor& value = writable_value(context, declared.name);
  if (!fits(value, declared.type)) {
    fail(ErrorKind::bad_model, "variable '{}' must be {}, but its value is {}", declared.name,
         to_string(declared.type), to_string(TensorType::of(value)));
  }
  if (!declared.type.is_static()) {
    check_scatter(scatter, TensorType::of(value), TensorType::of(context.input(0)),
                  TensorType::of(context.input(1)));
  }
  scatter_into(value, context.input(0), context.input(1), scatter);
  // Another copy makes the bytes of the new strings the variable's own.
  if (value.type == ElementType::string) writable_value(context, declared.name);
  *context.output().as<bool>() = true;
}

}  // namespace

int variable_count(OptimiserRule rule) {
  return counts_of(rule).variables;
}

OptimiserStep::OptimiserStep(const KernelContext& context)
    : attributes(context.attributes<OptimiserAttributes>()),
      gradient(context.input(0)),
      indices(context.inputs[indices_input]) {
  Shape shape = gradient.shape;
  for (size_t index = 0; index < attributes.variables.size(); ++index) {
    const Tensor& value = writable_value(context, attributes.variables[index]);
    if (index == 0 && indices != nullptr && value.rank() > 0) shape[0] = value.shape[0];
    if (value.type != gradient.type || value.shape != shape) {
      fail(ErrorKind::bad_model, "variable '{}' is {}, which does not suit a gradient of {}",
           attributes.variables[index], to_string(TensorType::of(value)),
           to_string(TensorType::of(gradient)));
    }
    variables[index] = value.data;
  }
  row_length = element_count(std::span(shape).subspan(indices != nullptr ? 1 : 0));
  if (indices != nullptr) rows = indices->size();
  for (int64_t row = 0; indices != nullptr && row < rows; ++row) {
    if (const int64_t index = indices->integer_at(row); index < 0 || index >= shape[0])
      fail(ErrorKind::bad_input, "index {} is out of range [0, {})", index, shape[0]);
  }
  for (int index = first_scalar_input; index < context.input_count(); ++index)
    scalars[index - first_scalar_input] = context.input(index).double_at(0);
  if (attributes.rule == OptimiserRule::adam || attributes.rule == OptimiserRule::amsgrad)
    scalars[2] *= std::sqrt(1 - scalars[1]) / (1 - scalars[0]);
}

const Op ops::optimise = {
    .name = "Optimise",
    .summary =
        "One step of a TensorFlow optimiser. With indices, the gradient has a row for each. Each rule has "
        "these variables after the weights, and then these scalars. descent: none; rate. momentum, "
        "keras_momentum: velocity; rate, momentum. adagrad: squares; rate, epsilon. rms_prop: mean square, "
        "velocity; rate, decay, momentum, epsilon. centred_rms_prop: the mean first. adam: mean, mean "
        "square; beta1^t, beta2^t, rate, beta1, beta2, epsilon. amsgrad: the peak too. ada_max: mean, peak; "
        "beta1^t, rate, beta1, beta2, epsilon. adadelta: mean square, that of the steps; rate, decay, "
        "epsilon. ftrl, scaled_ftrl: squares, linear term; rate, l1, l2, shrinkage, power. proximal_descent: "
        "none; rate, l1, l2. proximal_adagrad: squares; rate, l1, l2.",
    .inputs = "gradient, indices?, scalars...",
    .max_inputs = first_scalar_input + max_optimiser_scalars,
    .default_attributes = defaults_of<OptimiserAttributes>,
    .infer = infer_optimise,
    .kernel = run_optimise,
    .has_effects = true,
    .is_update = true,
    .updated_variables =
        [](const Attributes& attributes) { return attributes.as<OptimiserAttributes>().variables; },
    .row_indices_input = 1};

const Op ops::scatter_variable = {
    .name = "ScatterVariable",
    .summary = "Scatter into a variable.",
    .inputs = "indices, updates",
    .default_attributes = defaults_of<ScatterVariableAttributes>,
    .infer = infer_scatter_variable,
    .kernel = run_scatter_variable,
    .has_effects = true,
    .is_update = true,
    .updated_variables =
        [](const Attributes& attributes) {
          return std::vector{attributes.as<ScatterVariableAttributes>().variable.name};
        },
    .row_indices_input = 0};

void register_optimiser_ops(OpList& list) {
  list.insert(list.end(), {&ops::optimise, &ops::scatter_variable});
}

}  // namespace graphmill
