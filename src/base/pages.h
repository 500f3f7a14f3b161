// Memory by the page.
#pragma once

#include <memory>
#include <string_view>

namespace graphmill {

constexpr size_t huge_page_bytes = size_t{2} << 20;

// Read-only zeros that take addresses, but no memory.
std::shared_ptr<void> map_zeros(size_t bytes);
// Asks that a whole mapped file be read from disk, and mapped, in huge pages. The system may decline.
void prefer_huge_pages(std::string_view mapping);
// Hands the pages that the allocator holds, but nothing uses, back to the system.
void return_free_pages();

}  // namespace graphmill
