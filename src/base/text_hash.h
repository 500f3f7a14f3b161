// For hash maps with strings as keys, so that they can be searched for a view without making a string.
#pragma once

#include <absl/hash/hash.h>

#include <string_view>

namespace graphmill {

struct TextHash {
  using is_transparent = void;
  size_t operator()(std::string_view text) const { return absl::Hash<std::string_view>()(text); }
};

}  // namespace graphmill
