// A name that users may write in place of an op, such as Relu for a kind of Activate. No graph holds one.
#pragma once

#include <algorithm>

#include "ir/graph.h"

namespace graphmill {

struct OpAlias {
  // The name, summary, inputs and attributes that users see. It has no rules and no kernel.
  Op signature;
  const Op* op = nullptr;
  // Turns the signature's attributes into the op's. Null where the op has none.
  Attributes (*attributes)(const Attributes& given) = nullptr;
  bool swaps_inputs = false;

  Node& add_to(Graph& graph, std::vector<Value*> inputs, const Attributes& given) const {
    if (swaps_inputs && inputs.size() == 2) std::swap(inputs[0], inputs[1]);
    return graph.add(*op, std::move(inputs), attributes != nullptr ? attributes(given) : Attributes());
  }
};

// Null where none has that name.
inline const OpAlias* find_alias(std::span<const OpAlias> aliases, std::string_view name) {
  const auto found =
      std::ranges::find(aliases, name, [](const OpAlias& alias) { return alias.signature.name; });
  return found != aliases.end() ? &*found : nullptr;
}

}  // namespace graphmill
