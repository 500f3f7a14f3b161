#include "engines/cache_sizes.h"

#include <unistd.h>

namespace graphmill {

const CacheSizes& machine_caches() {
  static const CacheSizes caches = [] {
    CacheSizes sizes;
    if (const int64_t bytes = sysconf(_SC_LEVEL1_DCACHE_SIZE); bytes > 0) sizes.first_level = bytes;
    if (const int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0) sizes.second_level = bytes;
    return sizes;
  }();
  return caches;
}

}  // namespace graphmill
