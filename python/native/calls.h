// Long calls that Ctrl-C must reach, and the parts of the module.
#pragma once

#include <chrono>
#include <exception>

#include "native/gil.h"

namespace graphmill::python {

// Runs Python's signal handlers now and then, and keeps what they raise.
class SignalWatch {
 public:
  // Without the GIL.
  bool is_interrupted() {
    // Taking the GIL may have to wait for another thread, so it is done seldom.
    constexpr std::chrono::milliseconds interval(100);
    const auto now = std::chrono::steady_clock::now();
    if (last_look_ == decltype(last_look_)()) last_look_ = now;
    if (raised_ || now - last_look_ < interval) return raised_ != nullptr;
    last_look_ = now;
    const HeldGil gil;
    if (PyErr_CheckSignals() != 0) raised_ = std::make_exception_ptr(nb::python_error());
    return raised_ != nullptr;
  }

  // Calls `action` with the GIL released. What a handler raised wins over the action's result or failure.
  template <typename Action>
  auto without_gil(const Action& action) {
    try {
      const ReleasedGil released;
      auto result = action();
      if (!raised_) return result;
    } catch (...) {
      if (!raised_) throw;
    }
    std::rethrow_exception(raised_);
  }

 private:
  std::chrono::steady_clock::time_point last_look_;
  std::exception_ptr raised_;
};

void bind_settings(nb::module_& module);
void bind_model(nb::module_& module);
void bind_explain(nb::module_& module);
void bind_builder(nb::module_& module);
void bind_session(nb::module_& module);
void bind_verify(nb::module_& module);

}  // namespace graphmill::python
