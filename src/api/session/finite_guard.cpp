#include "api/session/finite_guard.h"

#include <cstring>

#include "ops/state/table.h"
#include "ops/state/variables.h"

namespace graphmill {
namespace {

using Worst = FiniteGuard::Worst;

// Without its sign, an infinity has the bits `infinity` and a NaN has higher ones. Adding what those lack of
// the sign bit carries into it, so the loop has no branch and is vectorised.
template <typename Bits>
Worst worst_among(const TensorView& value, Bits infinity) {
  constexpr Bits sign = Bits{1} << ((8 * sizeof(Bits)) - 1);
  const size_t count = value.bytes() / sizeof(Bits);
  Bits non_finite = 0;
  Bits nan = 0;
  for (size_t index = 0; index < count; ++index) {
    Bits bits = 0;
    std::memcpy(&bits, value.as<char>() + (index * sizeof(Bits)), sizeof(Bits));
    const Bits raised = (bits & (sign - 1)) + (sign - infinity);
    non_finite |= raised;
    nan |= raised - 1;
  }
  if ((nan & sign) != 0) return Worst::nan;
  return (non_finite & sign) != 0 ? Worst::infinity : Worst::finite;
}

Worst worst_in(const TensorView& value) {
  switch (value.type) {
    case ElementType::float16:
      return worst_among<uint16_t>(value, 0x7C00);
    case ElementType::bfloat16:
      return worst_among<uint16_t>(value, 0x7F80);
    case ElementType::float32:
    case ElementType::complex64:
      return worst_among<uint32_t>(value, 0x7F80'0000);
    case ElementType::float64:
      return worst_among<uint64_t>(value, 0x7FF0'0000'0000'0000);
    default:
      return Worst::finite;
  }
}

Worst worst_in_variable(const std::string& name, State& state) {
  const std::optional<Tensor>& value = state.named<Variable>(name).value;
  return value ? worst_in(*value) : Worst::finite;
}

void require_no_worse(Worst worst, Worst start, std::string_view kind, const std::string& name) {
  if (worst <= start) return;
  fail(ErrorKind::bad_input, "training has put {} into {} '{}'", worst == Worst::nan ? "NaN" : "an infinity",
       kind, name);
}

}  // namespace

void FiniteGuard::watch(const std::string& name) {
  if (!starts_.contains(name)) unseen_.insert(name);
}

void FiniteGuard::restart(const std::string& name) {
  if (starts_.erase(name) > 0) unseen_.insert(name);
}

void FiniteGuard::restart_unless_spoilt(const std::string& name, State& state) {
  if (starts_.contains(name) && worst_in_variable(name, state) <= starts_.at(name)) restart(name);
}

void FiniteGuard::note_table_starts(State& state) {
  if (table_starts_) return;
  table_starts_.emplace();
  for (const auto& [name, values] : mutable_table_floats(state)) (*table_starts_)[name] = worst_in(values);
}

void FiniteGuard::note_starts(State& state, std::map<std::string, int64_t>& marks) {
  std::erase_if(unseen_, [&](const std::string& name) {
    const std::optional<Tensor>& value = state.named<Variable>(name).value;
    if (!value) return false;
    const std::string mark = "starts-infinite/" + name;
    const Worst worst = worst_in(*value);
    if (worst == Worst::infinity) marks[mark] = 1;
    starts_[name] = marks.contains(mark) ? std::max(worst, Worst::infinity) : worst;
    return true;
  });
}

void FiniteGuard::check(State& state) const {
  for (const auto& [name, start] : starts_)
    require_no_worse(worst_in_variable(name, state), start, "variable", name);
  if (!table_starts_) return;
  for (const auto& [name, values] : mutable_table_floats(state))
    require_no_worse(worst_in(values),
                     table_starts_->contains(name) ? table_starts_->at(name) : Worst::finite, "table", name);
}

}  // namespace graphmill
