// For hash maps with strings as keys, so that they can be searched for a view without making a string.
#pragma once

#include <absl/hash/hash.h>
#include <absl/strings/string_view.h>

#include <string_view>

namespace graphmill {

struct TextHash {
  using is_transparent = void;
  size_t operator()(std::string_view text) const {
    // Only Abseil's own kind of view gets its inline hash.
    return absl::Hash<absl::string_view>()(absl::string_view(text.data(), text.size()));
  }
};

}  // namespace graphmill
