// The signals after which training finishes its step and saves, where they would end the process.
#pragma once

namespace graphmill {

void catch_stop_signals();
bool has_stop_signal();

// Whether standard output is a terminal that has hung up.
bool is_terminal_gone();

}  // namespace graphmill
