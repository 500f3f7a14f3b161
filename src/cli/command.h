// The whole command, for `main` and for the Python package.
#pragma once

#include <stdexcept>

namespace graphmill {

// Thrown by a verb that has done its work, and whose answer is no. The report goes to standard output.
struct FailedCheck : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Returns the exit status.
int run_command(int argument_count, const char* const* arguments);

}  // namespace graphmill
