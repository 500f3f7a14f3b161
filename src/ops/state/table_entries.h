// What a lookup table holds. Keys and values are kept as bytes, so one map serves every pair of types.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "base/tensor.h"
#include "base/text_hash.h"

namespace graphmill {

struct TableEntries {
  using Map = absl::flat_hash_map<std::string, std::string, TextHash, std::equal_to<>>;

  virtual ~TableEntries() = default;
  // Whether the bytes are those of the table's types.
  virtual bool fits(std::string_view key, std::string_view value) const = 0;
  // In the order of their keys. The map's own order differs from one process to the next.
  std::vector<Map::value_type*> sorted_entries();

  Map entries;
  // Whoever changes the entries raises it.
  std::uint64_t version = 0;
};

// Null unless the tensor is the handle of a mutable table.
TableEntries* mutable_entries_of(const TensorView& handle);

}  // namespace graphmill
