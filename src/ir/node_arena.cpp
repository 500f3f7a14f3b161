#include "ir/node_arena.h"

#include <absl/base/config.h>

#include <algorithm>
#include <cstdlib>

#include "base/pages.h"

#ifdef ABSL_HAVE_ADDRESS_SANITIZER
#include <sanitizer/asan_interface.h>
#endif

namespace graphmill {
namespace {

// So that AddressSanitizer still sees the use of a node that has been swept.
void mark_place([[maybe_unused]] Node* place, [[maybe_unused]] bool is_free) {
#ifdef ABSL_HAVE_ADDRESS_SANITIZER
  (is_free ? __asan_poison_memory_region : __asan_unpoison_memory_region)(place, sizeof(Node));
#endif
}

}  // namespace

NodeArena::~NodeArena() {
  for (Node* node : nodes_) std::destroy_at(node);
}

void NodeArena::FreeBlock::operator()(void* block) const {
  std::free(block);
}

// Most subgraphs have a handful of nodes, so blocks start small and grow with the graph.
void NodeArena::add_block() {
  constexpr size_t fewest_nodes = 4;
  size_t bytes = std::max(nodes_.size(), fewest_nodes) * sizeof(Node);
  const bool is_huge = bytes >= huge_page_bytes / 2;
  if (is_huge) bytes = huge_page_bytes;
  auto& block = blocks_.emplace_back(is_huge ? std::aligned_alloc(bytes, bytes) : std::malloc(bytes));
  if (!block) throw std::bad_alloc();
  if (is_huge) prefer_huge_pages({static_cast<const char*>(block.get()), bytes});
  for (size_t index = bytes / sizeof(Node); index-- > 0;)
    free_places_.push_back(static_cast<Node*>(block.get()) + index);
}

Node& NodeArena::make() {
  if (free_places_.empty()) add_block();
  Node* place = nodes_.emplace_back(free_places_.back());
  free_places_.pop_back();
  mark_place(place, false);
  return *std::construct_at(place);
}

void NodeArena::sweep() {
  const auto free_before = std::ssize(free_places_);
  std::erase_if(nodes_, [&](Node* node) {
    if (!node->is_erased()) return false;
    free_places_.push_back(node);
    std::destroy_at(node);
    mark_place(node, true);
    return true;
  });
  // New nodes then fill the gaps in the order of the old ones.
  std::reverse(free_places_.begin() + free_before, free_places_.end());
}

}  // namespace graphmill
