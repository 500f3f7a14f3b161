// The child of a fork has its parent's objects, but none of their threads.
#pragma once

#include <cstdint>

namespace graphmill {

// How many forks have led to this process since the first call.
std::int64_t fork_count();

// Remembers the process that made it. What a thread of another process was using can be neither used nor
// destroyed, so its owner abandons it.
class ProcessMark {
 public:
  ProcessMark();

  bool is_inherited() const;

 private:
  std::int64_t forks_;
};

}  // namespace graphmill
