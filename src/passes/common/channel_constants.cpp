#include "passes/common/channel_constants.h"

#include "ops/common/type_rules.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace graphmill {

std::optional<std::vector<double>> channel_constants(const Value& operand, const TensorType& tensor,
                                                     int axis) {
  const Tensor* constant = operand.constant();
  if (constant == nullptr || !tensor.shape || constant->rank() > tensor.rank()) return std::nullopt;
  if (!tensor.dim(axis).is_constant()) return std::nullopt;
  const int64_t channels = tensor.dim(axis).value();
  const int channel_axis = normalise_axis(axis, tensor.rank()) - (tensor.rank() - constant->rank());
  for (int index = 0; index < constant->rank(); ++index) {
    const int64_t size = constant->shape[index];
    if (size != 1 && (index != channel_axis || size != channels)) return std::nullopt;
  }
  std::vector<double> values(channels);
  const bool varies = constant->size() != 1;
  for (int64_t channel = 0; channel < channels; ++channel)
    values[channel] = constant->double_at(varies ? channel : 0);
  // Adding this much leaves a float32 eight bits after the point.
  constexpr double huge = 0x1p15;
  const double least_normal = constant->type == ElementType::float64 ? std::numeric_limits<double>::min()
                                                                     : std::numeric_limits<float>::min();
  double largest = 0;
  for (const double value : values) largest = std::max(largest, std::abs(value));
  if (largest >= huge || (largest > 0 && largest < least_normal)) return std::nullopt;
  return values;
}

}  // namespace graphmill
