// Turns the command's arguments into a verb and its options.
#pragma once

#include "cli/verb.h"

namespace graphmill {

struct Invocation {
  // Null for --help and --version, whose answer is then in `text`.
  const Verb* verb = nullptr;
  Options options;
  std::string text;
};

Invocation parse_command_line(int argument_count, const char* const* arguments);

}  // namespace graphmill
