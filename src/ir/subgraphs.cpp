#include "ir/subgraphs.h"

namespace graphmill {

std::span<const Subgraph> subgraphs_of(const Node& node) {
  if (node.fields().type() != typeid(SubgraphAttributes)) return {};
  return node.attributes<SubgraphAttributes>().graphs;
}

}  // namespace graphmill
