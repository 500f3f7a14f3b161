#include "base/names.h"

#include <algorithm>

namespace graphmill {

bool are_one_name(const std::string& first, const std::string& second) {
  return first == second || first == second + ":0" || first + ":0" == second;
}

const Tensor* find_named(const NamedTensors& tensors, const std::string& name) {
  auto found = std::ranges::find(tensors, name, &NamedTensors::value_type::first);
  if (found == tensors.end())
    found = std::ranges::find_if(tensors, [&](const auto& entry) { return are_one_name(entry.first, name); });
  return found != tensors.end() ? &found->second : nullptr;
}

}  // namespace graphmill
