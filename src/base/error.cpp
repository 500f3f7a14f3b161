#include "base/error.h"

#include <utility>

namespace graphmill {

Error::Error(ErrorKind kind, std::string message) : kind_(kind), message_(std::move(message)) {}

void Error::add_context(std::string_view context) {
  message_ = fmt::format("{}: {}", context, message_);
}

void fail_formatted(ErrorKind kind, fmt::string_view format, fmt::format_args arguments) {
  throw Error(kind, fmt::vformat(format, arguments));
}

}  // namespace graphmill
