// Memory by the page.
#pragma once

#include <memory>
#include <string_view>

namespace graphmill {

constexpr size_t huge_page_bytes = size_t{2} << 20;

// Read-only zeros that take addresses, but no memory.
std::shared_ptr<void> map_zeros(size_t bytes);
// As allocate_bytes, but cleared. A large block has a mapping of its own, and so leaves nothing behind.
std::shared_ptr<void> allocate_zeros(size_t bytes);
// Asks that a whole mapped file be read from disk, and mapped, in huge pages. The system may decline.
void prefer_huge_pages(std::string_view mapping);
// Hands the pages that the allocator holds, but nothing uses, back to the system.
void return_free_pages();

// Loading frees many large blocks, whose pages the allocator would hold on to beside those that replace them.
// While this lives, allocate_bytes gives its thread's large blocks mappings of their own. A run does better
// without, since it would touch new pages each time.
class LoadingScope {
 public:
  LoadingScope();
  LoadingScope(const LoadingScope&) = delete;
  LoadingScope& operator=(const LoadingScope&) = delete;
  ~LoadingScope();

 private:
  bool was_loading_;
};

}  // namespace graphmill
