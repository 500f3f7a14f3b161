// The child of a fork has its parent's objects, but none of their threads.
#pragma once

#include <cstdint>
#include <mutex>

namespace graphmill {

// How many forks have led to this process.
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

// A mutex for the object at that address which no fork finds held, since a fork waits for it. Objects share
// them, so whoever holds one must be brief, take no other and call nothing unknown, such as a destructor.
std::mutex& brief_mutex_for(const void* object);

}  // namespace graphmill
