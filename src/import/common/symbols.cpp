#include "import/common/symbols.h"

#include <absl/strings/ascii.h>
#include <fmt/core.h>

#include <algorithm>

namespace graphmill {

Dim fresh_symbol(const std::string& input, size_t axis, std::set<std::string>& taken) {
  std::string name = fmt::format("{}_{}", input, axis);
  std::ranges::replace_if(name, [](char letter) { return !absl::ascii_isalnum(letter); }, '_');
  if (absl::ascii_isdigit(name.front())) name.insert(0, "input_");
  while (!taken.insert(name).second) name += '_';
  return Dim::symbol(name);
}

}  // namespace graphmill
