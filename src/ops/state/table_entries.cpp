#include "ops/state/table_entries.h"

#include <algorithm>

namespace graphmill {

std::vector<TableEntries::Map::value_type*> TableEntries::sorted_entries() {
  std::vector<Map::value_type*> sorted;
  sorted.reserve(entries.size());
  for (auto& entry : entries) sorted.push_back(&entry);
  std::ranges::sort(sorted, {}, &Map::value_type::first);
  return sorted;
}

}  // namespace graphmill
