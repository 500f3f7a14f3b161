#include "base/cancellation.h"

#include "base/error.h"

namespace graphmill {

Cancellation::Cancellation(const std::function<bool()>& is_requested) : is_requested_(is_requested) {
  if (is_requested) current_ = heeded_ = this;
}

Cancellation::~Cancellation() {
  current_ = outer_current_;
  heeded_ = outer_heeded_;
}

const std::function<bool()>& Cancellation::question() {
  static const std::function<bool()> none;
  return current_ != nullptr ? current_->is_requested_ : none;
}

void Cancellation::ask() {
  was_requested_ = was_requested_ || is_requested_();
  if (was_requested_) fail(ErrorKind::cancelled, "the run was cancelled");
}

}  // namespace graphmill
