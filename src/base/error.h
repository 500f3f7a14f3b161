// The one exception type, and the check for Graphmill's own bugs.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <exception>
#include <string>
#include <string_view>

namespace graphmill {

enum class ErrorKind : std::uint8_t {
  io,           // A file cannot be read or written.
  bad_model,    // The graph contradicts itself or its format.
  unsupported,  // The model is valid, but needs something that Graphmill lacks.
  bad_input,    // A feed, fetch or option does not suit the model.
  limit,        // A size is beyond a stated limit or beyond memory.
  internal,     // A bug in Graphmill.
  end_of_data,  // A dataset is exhausted. Training takes this as a result.
  cancelled,    // The caller asked the run to stop.
};

class Error : public std::exception {
 public:
  Error(ErrorKind kind, std::string message);

  ErrorKind kind() const { return kind_; }
  const char* what() const noexcept override { return message_.c_str(); }
  // Puts "context: " before the message. Callers add the node, then the file, as the error unwinds.
  void add_context(std::string_view context);

 private:
  ErrorKind kind_;
  std::string message_;
};

[[noreturn]] void fail_formatted(ErrorKind kind, fmt::string_view format, fmt::format_args arguments);

template <typename... Arguments>
[[noreturn]] void fail(ErrorKind kind, fmt::format_string<const Arguments&...> format,
                       const Arguments&... arguments) {
  fail_formatted(kind, format, fmt::make_format_args(arguments...));
}

}  // namespace graphmill

// Stays on in release builds: a stop is better than a wrong answer.
#define GRAPHMILL_ASSERT(condition)                                                                \
  ((condition) ? void()                                                                            \
               : ::graphmill::fail(::graphmill::ErrorKind::internal, "internal error: {} ({}:{})", \
                                   #condition, __FILE_NAME__, __LINE__))
