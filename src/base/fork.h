// The child of a fork has its parent's objects, but none of their threads.
#pragma once

#include <cstdint>

namespace graphmill {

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
