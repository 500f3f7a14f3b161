#include "base/run_budget.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <ctime>
#include <stdexcept>

namespace graphmill {
namespace {

double seconds_on(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) + (static_cast<double>(time.tv_nsec) * 1e-9);
}

// Takes a positive number from the start of the text.
std::optional<double> take_amount(std::string_view& text) {
  double amount = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), amount);
  text = {end, text.end()};
  return error == std::errc() && std::isfinite(amount) && amount > 0 ? std::optional(amount) : std::nullopt;
}

}  // namespace

RunBudget::RunBudget(const RunLimits& limits)
    : limits_(limits), start_seconds_(seconds_on(CLOCK_MONOTONIC)) {}

void RunBudget::check_time() {
  if (!limits_.seconds) return;
  const double grace = is_updating_.load(std::memory_order_relaxed) ? std::max(*limits_.seconds, 1.0) : 0;
  // The coarse clock is several times cheaper, and never ahead.
  if (seconds_on(CLOCK_MONOTONIC_COARSE) - start_seconds_ <= *limits_.seconds + grace) return;
  is_spent_ = true;
  fail(ErrorKind::limit, "the run has passed its time limit of {} s", *limits_.seconds);
}

void RunBudget::charge(size_t bytes) {
  if (!limits_.memory_bytes) return;
  size_t used = used_bytes_;
  while (bytes <= *limits_.memory_bytes - used) {
    if (used_bytes_.compare_exchange_weak(used, used + bytes)) return;
  }
  is_spent_ = true;
  fail(ErrorKind::limit, "the run would pass its memory limit of {} bytes: it holds {}, and needs {} more",
       *limits_.memory_bytes, used, bytes);
}

MemoryCharge::MemoryCharge(size_t bytes) : bytes_(bytes) {
  RunBudget* budget = RunBudget::current();
  if (budget == nullptr || !budget->limits_memory()) return;
  budget->charge(bytes);
  budget_ = budget->shared_from_this();
}

void charge_until_run_ends(size_t bytes) {
  if (RunBudget* budget = RunBudget::current()) budget->charge(bytes);
}

bool stops_run(const Error& error) {
  const RunBudget* budget = RunBudget::current();
  return error.kind() == ErrorKind::cancelled || (budget != nullptr && budget->is_spent());
}

void rethrow_in(std::string_view context) {
  try {
    throw;
  } catch (Error& error) {
    error.add_context(context);
    throw;
  } catch (const std::bad_alloc&) {
    fail(ErrorKind::limit, "{}: out of memory", context);
  } catch (const std::length_error&) {
    fail(ErrorKind::limit, "{}: out of memory", context);
  }
}

std::optional<size_t> parse_memory_limit(std::string_view text) {
  const std::optional<double> amount = take_amount(text);
  std::string unit = absl::AsciiStrToLower({text.data(), text.size()});
  int exponent = 0;
  if (const size_t prefix = std::string_view("kmgt").find(unit[0]); prefix != std::string_view::npos) {
    exponent = 10 * static_cast<int>(prefix + 1);
    unit.erase(0, unit.ends_with("ib") ? 2 : 1);
  }
  if (!amount || !(unit.empty() || unit == "b")) return std::nullopt;
  const double bytes = std::ldexp(*amount, exponent);
  return bytes >= 1 && bytes < 0x1p63 ? std::optional(static_cast<size_t>(bytes)) : std::nullopt;
}

std::optional<double> parse_time_limit(std::string_view text) {
  const std::optional<double> seconds = take_amount(text);
  return text.empty() ? seconds : std::nullopt;
}

}  // namespace graphmill
