#include "report/finite_check.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "report/comparison.h"

namespace graphmill {
namespace {

using Role = WatchedValue::Role;

struct Finding {
  // Positions among the real numbers.
  std::optional<int64_t> nan;
  std::optional<int64_t> infinity;
};

Finding search(const TensorView& value) {
  const TensorView numbers = real_numbers_of(value);
  const int64_t size = numbers.size();
  const bool is_single = numbers.type == ElementType::float32;
  Finding found;
  for (int64_t index = 0; index < size && !found.nan; ++index) {
    const double number = is_single ? numbers.as<float>()[index] : numbers.double_at(index);
    if (std::isnan(number)) found.nan = index;
    if (std::isinf(number) && !found.infinity) found.infinity = index;
  }
  return found;
}

// "-inf at [0, 3]".
std::string spot(const TensorView& value, int64_t index) {
  const TensorView numbers = real_numbers_of(value);
  const double number = numbers.double_at(index);
  return fmt::format("{} at {}", std::isnan(number) ? "NaN" : fmt::format("{}", number),
                     to_string(position_of(value.shape, index / (numbers.size() / value.size()))));
}

[[noreturn]] void stop(const WatchedValue& watched, const TensorView& value, int64_t index, int64_t trip,
                       std::string_view note = "") {
  if (watched.role == Role::feed)
    throw WatchStop(fmt::format("input '{}' holds {}", watched.name, spot(value, index)));
  throw WatchStop(fmt::format("{} gives {} of '{}'{}{}", watched.description, spot(value, index),
                              watched.name, trip > 0 ? fmt::format(", after {} finite results", trip) : "",
                              note));
}

}  // namespace

Look FiniteCheck::look_at(const WatchedValue& watched) {
  if (watched.role == Role::constant) return {};
  if (!is_float(watched.element) && watched.element != ElementType::complex64) return {};
  if (watched.role == Role::variable)
    return [this, name = watched.name](const TensorView& value, auto) { check_variable(name, value); };

  struct History {
    int64_t results = 0;
    bool has_warned = false;
  };
  return [this, watched, history = std::make_shared<History>()](const TensorView& value,
                                                                std::span<const TensorView* const> operands) {
    const int64_t trip = history->results++;
    const auto operands_hold = [&](std::optional<int64_t> Finding::* kind) {
      return std::ranges::any_of(
          operands, [&](const TensorView* operand) { return (search(*operand).*kind).has_value(); });
    };
    const Finding found = search(value);
    // Any other NaN that it read would have stopped the run.
    if (found.nan)
      stop(watched, value, *found.nan, trip,
           operands_hold(&Finding::nan) ? "; it reads a constant with NaN" : "");
    if (!found.infinity) return;
    if (watched.role == Role::computed && !operands_hold(&Finding::infinity))
      stop(watched, value, *found.infinity, trip);
    if (watched.role == Role::feed && warn_ && !std::exchange(history->has_warned, true)) {
      warn_(fmt::format("input '{}' holds {}, which is taken to be meant", watched.name,
                        spot(value, *found.infinity)));
    }
  };
}

void FiniteCheck::check_variable(const std::string& name, const TensorView& value) {
  if (!is_float(real_numbers_of(value).type)) return;
  const Finding found = search(value);
  const std::lock_guard lock(mutex_);
  const bool may_be_infinite = starts_infinite_.emplace(name, found.infinity.has_value()).first->second;
  const std::optional<int64_t> fault = found.nan || may_be_infinite ? found.nan : found.infinity;
  if (fault) throw WatchStop(fmt::format("variable '{}' holds {}", name, spot(value, *fault)));
}

}  // namespace graphmill
