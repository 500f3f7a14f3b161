#include "import/tensorflow/converters/requirements.h"

#include <algorithm>

#include "ops/control/requirements.h"
#include "ops/shape/axis_lists.h"

namespace graphmill::tensorflow {

Term non_negative(Term integers) {
  const std::optional<Dims>& contents = integers->type().contents;
  const auto is_proved = [](const Dim& value) { return value.is_known() && value.lowest() >= 0; };
  return contents && std::ranges::all_of(*contents, is_proved) ? integers : integers.apply(ops::non_negative);
}

Term required(Term x, Term conditions, std::string message) {
  if (is_proved(ops::require, x->type(), conditions->type())) return x;
  return x.apply(ops::require, {conditions}, RequirementAttributes{std::move(message)});
}

Term with_shape(Term x, Term sizes, std::string message) {
  if (is_proved(ops::require_shape, x->type(), sizes->type())) return x;
  return x.apply(ops::require_shape, {sizes}, RequirementAttributes{std::move(message)});
}

Term shaped_like(Term x, Term like, std::string message) {
  if (x->type().shape && x->type().shape == like->type().shape) return x;
  return with_shape(x, like.shape(), std::move(message));
}

Term with_nan_losing(Term x, bool in_maximum) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  return is_float(x.element()) ? where(is_nan(x), in_maximum ? -infinity : infinity, x) : x;
}

}  // namespace graphmill::tensorflow
