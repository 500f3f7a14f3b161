// Errors that name an option, which the command spells --init and the libraries `init`. Such an error carries
// both messages, and each interface takes its own:
//
//   fail(ErrorKind::bad_input, "run its initialiser with {}", option("init"));
#pragma once

#include <concepts>
#include <cstring>

#include "base/error.h"
#include "base/printable.h"

namespace graphmill {

struct Wording {
  std::string in_command;
  // For Python, C++ and C.
  std::string in_library;
};

inline Wording option(std::string_view name) {
  return {.in_command = fmt::format("--{}", name), .in_library = fmt::format("`{}`", name)};
}

// `what()` is the command's message.
class WordedError final : public Error {
 public:
  WordedError(ErrorKind kind, const Wording& wording)
      : Error(kind, wording.in_command),
        own_length_(std::strlen(what())),
        in_library_(printable_lines(wording.in_library)) {}

  // With the context that has been put before the message since.
  std::string in_library() const {
    return std::string(what(), std::strlen(what()) - own_length_) + in_library_;
  }

 private:
  size_t own_length_;
  std::string in_library_;
};

inline Wording wording_of(const Error& error) {
  const auto* worded = dynamic_cast<const WordedError*>(&error);
  return {.in_command = error.what(), .in_library = worded != nullptr ? worded->in_library() : error.what()};
}

// Takes over from the plain `fail` where an argument is a Wording.
template <typename... Arguments>
  requires(std::same_as<Arguments, Wording> || ...)
[[noreturn]] void fail(ErrorKind kind, fmt::format_string<const Arguments&...> format,
                       const Arguments&... arguments) {
  const auto message = [&](std::string Wording::* side) {
    const auto spelt = [&]<typename Argument>(const Argument& argument) -> const auto& {
      if constexpr (std::same_as<Argument, Wording>) {
        return argument.*side;
      } else {
        return argument;
      }
    };
    return fmt::vformat(format, fmt::make_format_args(spelt(arguments)...));
  };
  throw WordedError(
      kind, {.in_command = message(&Wording::in_command), .in_library = message(&Wording::in_library)});
}

}  // namespace graphmill

// Only so that format strings can be checked. It has no `format`, so a Wording can go nowhere but into
// `fail`.
template <>
struct fmt::formatter<graphmill::Wording> {
  static constexpr auto parse(fmt::format_parse_context& context) { return context.begin(); }
};
