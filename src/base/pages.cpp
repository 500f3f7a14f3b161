#include "base/pages.h"

#include <malloc.h>
#include <sys/mman.h>

#include "base/error.h"

namespace graphmill {

std::shared_ptr<void> map_zeros(size_t bytes) {
  if (bytes == 0) return {};
  void* memory = mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) fail(ErrorKind::limit, "out of addresses: {} bytes are needed", bytes);
  return {memory, [bytes](void* start) { munmap(start, bytes); }};
}

void prefer_huge_pages(std::string_view mapping) {
  madvise(const_cast<char*>(mapping.data()), mapping.size(), MADV_HUGEPAGE);
}

void return_free_pages() {
  malloc_trim(0);
}

}  // namespace graphmill
