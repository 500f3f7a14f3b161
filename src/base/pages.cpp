#include "base/pages.h"

#include <malloc.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "base/error.h"
#include "base/run_budget.h"
#include "base/tensor.h"

namespace graphmill {
namespace {

constinit thread_local bool is_loading = false;

[[noreturn]] void fail_to_allocate(size_t bytes) {
  fail(ErrorKind::limit, "out of memory: {} bytes are needed", bytes);
}

void advise_huge_pages(void* memory, size_t bytes) {
  madvise(memory, bytes / huge_page_bytes * huge_page_bytes, MADV_HUGEPAGE);
}

// The pages before the first huge one are never touched, so they take only addresses.
std::shared_ptr<void> map_block(size_t bytes) {
  MemoryCharge charge(block_cost(bytes));
  const size_t mapped = bytes + huge_page_bytes;
  void* start = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) fail_to_allocate(bytes);
  void* memory = start;
  size_t room = mapped;
  std::align(huge_page_bytes, bytes, memory, room);
  // Where huge pages are the default, the ends would get them too.
  madvise(start, mapped, MADV_NOHUGEPAGE);
  advise_huge_pages(memory, bytes);
  return {memory, [start, mapped, charge = std::move(charge)](void* /*memory*/) { munmap(start, mapped); }};
}

}  // namespace

LoadingScope::LoadingScope() : was_loading_(std::exchange(is_loading, true)) {}

LoadingScope::~LoadingScope() {
  is_loading = was_loading_;
}

std::shared_ptr<void> allocate_bytes(size_t bytes) {
  const bool huge = bytes >= huge_page_bytes;
  if (huge && is_loading) return map_block(bytes);
  MemoryCharge charge(block_cost(bytes));
  void* memory = nullptr;
  if (posix_memalign(&memory, huge ? huge_page_bytes : buffer_alignment, std::max<size_t>(bytes, 1)) != 0)
    fail_to_allocate(bytes);
  if (huge) advise_huge_pages(memory, bytes);
  if (RunBudget::current() == nullptr) return {memory, std::free};
  return {memory, [charge = std::move(charge)](void* start) { std::free(start); }};
}

std::shared_ptr<void> allocate_zeros(size_t bytes) {
  if (bytes >= huge_page_bytes) return map_block(bytes);
  std::shared_ptr<void> memory = allocate_bytes(bytes);
  std::memset(memory.get(), 0, bytes);
  return memory;
}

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
