// The whole command, for `main` and for the Python package.
#pragma once

namespace graphmill {

// Returns the exit status.
int run_command(int argument_count, const char* const* arguments);

}  // namespace graphmill
