// The tree ensembles of ai.onnx.ml.

#include <algorithm>
#include <cmath>

#include "import/onnx/converters.h"
#include "import/onnx/ml_pieces.h"
#include "import/onnx/tree_tables.h"

namespace graphmill::onnx {
namespace {

std::vector<double> doubles_of(const Tensor& tensor) {
  const Tensor wide = tensor.converted(ElementType::float64);
  return {wide.as<double>(), wide.as<double>() + wide.size()};
}

// Since opset 3, a list of floats may be a tensor instead.
std::vector<double> read_reals(NodeContext& node, const std::string& name) {
  return node.has(name + "_as_tensor") ? doubles_of(node.tensor(name + "_as_tensor")) : node.reals(name);
}

template <typename List>
List of_length(List list, size_t length, std::string_view name) {
  if (list.size() != length)
    fail(ErrorKind::bad_model, "'{}' must have {} entries, but has {}", name, length, list.size());
  return list;
}

std::span<const int64_t> read_column(NodeContext& node, const std::string& name, size_t length) {
  return of_length(node.integer_span(name), length, name);
}

Term tree_input(NodeContext& node) {
  const bool is_precise = node.input(0).element() == ElementType::float64;
  return feature_rows(node, is_precise ? ElementType::float64 : ElementType::float32);
}

// What all versions list in the same way.
std::vector<TreeNode> read_features(NodeContext& node) {
  // How often a node is reached is a hint.
  node.ignore("nodes_hitrates");
  node.ignore("nodes_hitrates_as_tensor");
  const std::span<const int64_t> features = node.integer_span("nodes_featureids");
  const std::span<const int64_t> missing = node.integer_span("nodes_missing_value_tracks_true");
  std::vector<TreeNode> nodes(features.size());
  for (size_t index = 0; index < nodes.size(); ++index) {
    nodes[index].feature = features[index];
    nodes[index].nan_is_true = index < missing.size() && missing[index] != 0;
  }
  return nodes;
}

TreeTest test_named(std::string_view name) {
  constexpr std::string_view names[] = {"BRANCH_LEQ", "BRANCH_LT",  "BRANCH_GTE",    "BRANCH_GT",
                                        "BRANCH_EQ",  "BRANCH_NEQ", "BRANCH_MEMBER", "LEAF"};
  const auto* found = std::ranges::find(names, name);
  if (found == std::end(names)) fail(ErrorKind::bad_model, "'{}' is not a mode of a node", name);
  return static_cast<TreeTest>(found - names);
}

// Before TreeEnsemble, nodes are known by the numbers of their tree and within it. A tree's first is its
// root.
struct NumberedTrees {
  // The lists of votes start with the prefix.
  NumberedTrees(NodeContext& node, const std::string& prefix) : nodes(read_features(node)) {
    const size_t count = nodes.size();
    const auto trees = read_column(node, "nodes_treeids", count);
    const auto numbers = read_column(node, "nodes_nodeids", count);
    std::set<int64_t> seen_trees;
    for (size_t index = 0; index < count; ++index) {
      if (!positions.try_emplace({trees[index], numbers[index]}, index).second)
        fail(ErrorKind::bad_model, "tree {} has two nodes numbered {}", trees[index], numbers[index]);
      if (seen_trees.insert(trees[index]).second) roots.push_back(index);
    }
    const auto modes = of_length(std::span(node.texts("nodes_modes")), count, "nodes_modes");
    const auto values = of_length(read_reals(node, "nodes_values"), count, "nodes_values");
    const auto if_true = read_column(node, "nodes_truenodeids", count);
    const auto if_false = read_column(node, "nodes_falsenodeids", count);
    for (size_t index = 0; index < count; ++index) {
      nodes[index].test = test_named(modes[index]);
      if (nodes[index].test == TreeTest::leaf) continue;
      nodes[index].values = {values[index]};
      nodes[index].if_true = position_of(trees[index], if_true[index]);
      nodes[index].if_false = position_of(trees[index], if_false[index]);
    }
    read_votes(node, prefix);
  }

  void read_votes(NodeContext& node, const std::string& prefix) {
    const std::vector<double> weights = read_reals(node, prefix + "_weights");
    const auto trees = read_column(node, prefix + "_treeids", weights.size());
    const auto numbers = read_column(node, prefix + "_nodeids", weights.size());
    const auto targets = read_column(node, prefix + "_ids", weights.size());
    for (size_t index = 0; index < weights.size(); ++index) {
      nodes[position_of(trees[index], numbers[index])].votes.emplace_back(targets[index], weights[index]);
      voted_targets.insert(targets[index]);
      has_negative_weight = has_negative_weight || weights[index] < 0;
    }
  }

  int64_t position_of(int64_t tree, int64_t number) const {
    const auto found = positions.find(std::pair(tree, number));
    if (found == positions.end()) fail(ErrorKind::bad_model, "tree {} has no node {}", tree, number);
    return found->second;
  }

  std::vector<TreeNode> nodes;
  std::vector<int64_t> roots;
  std::map<std::pair<int64_t, int64_t>, int64_t> positions;
  std::set<int64_t> voted_targets;
  bool has_negative_weight = false;
};

// In the order of TreeEnsemble's numbers.
enum class Aggregate : std::uint8_t { average, sum, min, max };

Term aggregate(NodeContext& node, const std::vector<TreeNode>& nodes, std::span<const int64_t> roots,
               int64_t targets, Aggregate how) {
  constexpr VoteFold folds[] = {VoteFold::sum, VoteFold::sum, VoteFold::min, VoteFold::max};
  const Term scores =
      add_forest(node, tree_input(node), nodes, roots, {targets, folds[static_cast<int>(how)]});
  return how == Aggregate::average ? scores / roots.size() : scores;
}

Term add_base(NodeContext& node, Term scores, const std::vector<double>& base, int64_t targets) {
  if (base.empty()) return scores;
  return scores + node.constant(Tensor::from_doubles(scores.element(), {targets},
                                                     of_length(base, targets, "base_values")));
}

Term regressor(NodeContext& node) {
  const NumberedTrees trees(node, "target");
  const int64_t targets = node.integer("n_targets", 1);
  const auto how = node.choice<Aggregate>("aggregate_function", {{"SUM", Aggregate::sum},
                                                                 {"AVERAGE", Aggregate::average},
                                                                 {"MIN", Aggregate::min},
                                                                 {"MAX", Aggregate::max}});
  const Term scores = add_base(node, aggregate(node, trees.nodes, trees.roots, targets, how),
                               read_reals(node, "base_values"), targets);
  return transform_targets(scores, targets, read_post_transform(node)).cast(ElementType::float32);
}

struct Verdict {
  Term labels;
  Term scores;
};

Verdict judge(NodeContext& node, const NumberedTrees& trees, Term labels) {
  const int64_t classes = length_of(labels);
  std::vector<double> base = read_reals(node, "base_values");
  const bool has_one_score = classes == 2 && trees.voted_targets.size() == 1;
  const int64_t voted = has_one_score ? *trees.voted_targets.begin() : -1;
  const int64_t targets = voted == 0 ? 1 : classes;
  // Two classes may list one base value or two, whatever the number of scores.
  // A lone one is that of the first class, and so counts for nothing where only the second gets votes.
  if (voted == 1 && base.size() == 1) base.clear();
  if (classes == 2 && (base.size() == 1 || base.size() == 2)) base.resize(targets);
  const Term scores =
      add_base(node, aggregate(node, trees.nodes, trees.roots, targets, Aggregate::sum), base, targets);
  const PostTransform transform = read_post_transform(node);
  if (!has_one_score) return {best_label(labels, scores), transform_targets(scores, targets, transform)};
  // Random forests vote with probabilities, and boosted trees with margins.
  const ScoreKind plain = trees.has_negative_weight ? ScoreKind::margin : ScoreKind::probability;
  const double limit = kind_taken_by(transform, plain) == ScoreKind::margin ? 0 : 0.5;
  return {label_above(labels, scores.slice_on(1, voted, voted + 1), limit),
          targets == 1 ? both_scores(scores, transform, plain) : transform_scores(scores, transform)};
}

Term classifier(NodeContext& node) {
  const Verdict verdict = judge(node, NumberedTrees(node, "class"), read_class_labels(node));
  node.set_output(1, verdict.scores.cast(ElementType::float32));
  return verdict.labels;
}

template <typename Enum>
Enum numbered(int64_t number, Enum last, std::string_view what) {
  if (number < 0 || number > static_cast<int64_t>(last))
    fail(ErrorKind::bad_model, "{} is not a valid {}", number, what);
  return static_cast<Enum>(number);
}

// Each set ends with a NaN.
void read_sets(NodeContext& node, std::vector<TreeNode>& nodes) {
  const std::vector<double> members =
      node.has("membership_values") ? doubles_of(node.tensor("membership_values")) : std::vector<double>();
  auto next = members.begin();
  for (TreeNode& branch : nodes) {
    if (branch.test != TreeTest::member) continue;
    if (next == members.end()) fail(ErrorKind::bad_model, "'membership_values' has too few sets");
    const auto end = std::find_if(next, members.end(), [](double member) { return std::isnan(member); });
    branch.values.assign(next, end);
    next = end == members.end() ? end : end + 1;
  }
}

// Leaves have a list of their own, which goes after the branches.
Term tree_ensemble(NodeContext& node) {
  std::vector<TreeNode> nodes = read_features(node);
  const int64_t count = std::ssize(nodes);
  const Tensor modes = node.tensor("nodes_modes");
  of_length(doubles_of(modes), count, "nodes_modes");
  const auto splits = of_length(doubles_of(node.tensor("nodes_splits")), count, "nodes_splits");
  const std::vector<double> weights = doubles_of(node.tensor("leaf_weights"));
  for (const auto& [side, child] :
       {std::pair{"nodes_true", &TreeNode::if_true}, {"nodes_false", &TreeNode::if_false}}) {
    const auto numbers = read_column(node, std::string(side) + "nodeids", count);
    const auto is_leaf = read_column(node, std::string(side) + "leafs", count);
    for (int64_t index = 0; index < count; ++index) {
      const bool exists =
          numbers[index] >= 0 && numbers[index] < (is_leaf[index] != 0 ? std::ssize(weights) : count);
      nodes[index].*child = exists ? numbers[index] + (is_leaf[index] != 0 ? count : 0) : -1;
    }
  }
  for (int64_t index = 0; index < count; ++index) {
    nodes[index].test = numbered(modes.integer_at(index), TreeTest::member, "mode");
    nodes[index].values = {splits[index]};
  }
  read_sets(node, nodes);
  const auto leaf_targets = read_column(node, "leaf_targetids", weights.size());
  for (size_t leaf = 0; leaf < weights.size(); ++leaf)
    nodes.push_back({.votes = {{leaf_targets[leaf], weights[leaf]}}});
  const int64_t targets = node.integer("n_targets", 1);
  const Term scores =
      aggregate(node, nodes, node.integer_span("tree_roots"), targets,
                numbered(node.integer("aggregate_function", 1), Aggregate::max, "aggregate function"));
  const PostTransform transform =
      numbered(node.integer("post_transform", 0), PostTransform::probit, "post transform");
  return transform_targets(scores, targets, transform).cast(node.input(0).element());
}

}  // namespace

ConverterTable tree_converters() {
  return {
      {"ai.onnx.ml.TreeEnsemble", tree_ensemble},
      {"ai.onnx.ml.TreeEnsembleClassifier", classifier},
      {"ai.onnx.ml.TreeEnsembleRegressor", regressor},
  };
}

}  // namespace graphmill::onnx
