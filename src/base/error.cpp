#include "base/error.h"

#include <utility>

#include "base/printable.h"

namespace graphmill {

Error::Error(ErrorKind kind, std::string message) : kind_(kind), message_(std::move(message)) {
  // A host may well print it, and it holds names from files.
  message_ = printable_lines(message_);
}

void Error::add_context(std::string_view context) {
  message_ = fmt::format("{}: {}", printable(context), message_);
}

void fail_formatted(ErrorKind kind, fmt::string_view format, fmt::format_args arguments) {
  throw Error(kind, fmt::vformat(format, arguments));
}

}  // namespace graphmill
