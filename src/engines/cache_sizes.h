// The sizes of a core's data caches.
#pragma once

#include <algorithm>
#include <cstdint>

namespace graphmill {

// They may decide which steps a program has, and how a step shares out its work. They never decide the layout
// of packed weights or the order of a sum, so a stored program gives the same bits with other caches.
struct CacheSizes {
  // In bytes. The defaults serve where the system does not say.
  int64_t first_level = int64_t{32} * 1024;
  int64_t second_level = int64_t{1024} * 1024;

  // The bytes that blocking counts on. The shares of them were measured with second-level caches of 512 KiB
  // to 2 MiB and serve them all, so blocks shrink with a smaller cache but do not grow with a larger one.
  int64_t first_level_budget() const { return std::min(first_level, int64_t{32} * 1024); }
  int64_t second_level_budget() const { return std::min(second_level, int64_t{512} * 1024); }
};

const CacheSizes& machine_caches();

}  // namespace graphmill
