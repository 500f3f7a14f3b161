// Turns ONNX's trees, with their many kinds of test, into the tables of a Forest.
#pragma once

#include "import/onnx/node_context.h"
#include "ops/ml/forest.h"

namespace graphmill::onnx {

// In the order of TreeEnsemble's numbers, and then the leaf.
enum class TreeTest : std::uint8_t { at_most, below, at_least, above, equal, unequal, member, leaf };

// Children are positions in the list of nodes.
struct TreeNode {
  TreeTest test = TreeTest::leaf;
  int64_t feature = 0;
  bool nan_is_true = false;
  int64_t if_true = 0;
  int64_t if_false = 0;
  // A threshold, or the members of a set.
  std::vector<double> values;
  // A leaf's targets and weights.
  std::vector<std::pair<int64_t, double>> votes;
};

// Scores [rows, targets] for float32 or float64 rows. Fails on a tree with a cycle or a missing node.
Term add_forest(NodeContext& node, Term x, const std::vector<TreeNode>& nodes, std::span<const int64_t> roots,
                const ForestAttributes& attributes);

}  // namespace graphmill::onnx
