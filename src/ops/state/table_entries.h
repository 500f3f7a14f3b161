// What a lookup table holds. Keys and values are kept as bytes, so one map serves every pair of types.
#pragma once

#include <unordered_map>

#include "base/tensor.h"

namespace graphmill {

struct TableEntries {
  using Map = std::unordered_map<std::string, std::string>;

  virtual ~TableEntries() = default;
  // Whether the bytes are those of the table's types.
  virtual bool fits(std::string_view key, std::string_view value) const = 0;

  Map entries;
  // Whoever changes the entries raises it.
  std::uint64_t version = 0;
};

// Null unless the tensor is the handle of a mutable table.
TableEntries* mutable_entries_of(const TensorView& handle);

}  // namespace graphmill
