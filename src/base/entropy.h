// Numbers that no other process has.
#pragma once

#include <cstdint>

namespace graphmill {

// Another on each call.
std::uint64_t fresh_entropy();
// The same throughout a process, and another in each child that it forks after the first call.
std::uint64_t process_entropy();

}  // namespace graphmill
