#include "base/cancellation.h"

#include "base/error.h"

namespace graphmill {

Cancellation::Cancellation(const std::function<bool()>& is_requested) : is_requested_(is_requested) {
  if (is_requested) run_context.cancellation = run_context.heeded = this;
}

Cancellation::~Cancellation() {
  run_context.cancellation = outer_current_;
  run_context.heeded = outer_heeded_;
}

const std::function<bool()>& Cancellation::question() {
  static const std::function<bool()> none;
  return run_context.cancellation != nullptr ? run_context.cancellation->is_requested_ : none;
}

void Cancellation::ask() {
  was_requested_ = was_requested_ || is_requested_();
  if (was_requested_) fail(ErrorKind::cancelled, "the run was cancelled");
}

}  // namespace graphmill
