#include "import/onnx/tree_tables.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace graphmill::onnx {
namespace {

constexpr int64_t largest_index = std::numeric_limits<int32_t>::max();

// The nodes that the roots reach, each before its children, and with a tree's nodes together.
std::vector<int64_t> parents_first(const std::vector<TreeNode>& nodes, std::span<const int64_t> roots) {
  enum class Mark : std::uint8_t { unseen, open, closed };
  std::vector<Mark> marks(nodes.size());
  std::vector<int64_t> order;
  std::vector<int64_t> stack;
  const auto push = [&](int64_t index) {
    if (index < 0 || index >= std::ssize(nodes))
      fail(ErrorKind::bad_model, "a tree leads to a node that does not exist");
    if (marks[index] == Mark::open) fail(ErrorKind::bad_model, "a tree has a cycle");
    stack.push_back(index);
  };
  for (const int64_t root : roots) push(root);
  while (!stack.empty()) {
    const int64_t index = stack.back();
    if (marks[index] != Mark::unseen) {
      if (std::exchange(marks[index], Mark::closed) == Mark::open) order.push_back(index);
      stack.pop_back();
      continue;
    }
    marks[index] = Mark::open;
    if (nodes[index].test == TreeTest::leaf) continue;
    push(nodes[index].if_true);
    push(nodes[index].if_false);
  }
  std::ranges::reverse(order);
  return order;
}

template <typename Row>
Tensor integer_table(const std::vector<Row>& rows, const Shape& shape) {
  Tensor table = Tensor::uninitialised(ElementType::int32, shape);
  if (!rows.empty()) std::memcpy(table.data, rows.data(), table.bytes());
  return table;
}

class TableWriter {
 public:
  explicit TableWriter(ElementType element) : element_(element) {}

  // Returns how parents refer to the node. Its children are still positions in the list of nodes.
  int32_t write(const TreeNode& node, int64_t targets) {
    if (node.test == TreeTest::leaf) return write_leaf(node, targets);
    if (node.feature < 0 || node.feature > largest_index)
      fail(ErrorKind::bad_model, "a tree reads feature {}", node.feature);
    const auto first = static_cast<int32_t>(branches_.size());
    if (node.test >= TreeTest::equal) {
      write_set(node);
    } else {
      const double value = node.values.front();
      const bool is_reversed =
          (node.test == TreeTest::at_least || node.test == TreeTest::above) && !std::isnan(value);
      const bool is_strict = node.test == TreeTest::below || node.test == TreeTest::at_least;
      write_branch(node, highest(value, is_strict), node.nan_is_true != is_reversed,
                   is_reversed ? node.if_false : node.if_true, is_reversed ? node.if_true : node.if_false);
    }
    return first;
  }

  std::vector<Tensor> finish(const std::vector<int32_t>& references) {
    for (int32_t index = 0; index < std::ssize(branches_); ++index) {
      for (int32_t* child : {&branches_[index].low, &branches_[index].high})
        *child = *child == next_branch ? index + 1 : references[*child];
    }
    return {integer_table(branches_, {std::ssize(branches_), 4}),
            Tensor::from_doubles(element_, {std::ssize(thresholds_)}, thresholds_),
            integer_table(votes_, {std::ssize(votes_), 2}),
            Tensor::from_doubles(element_, {std::ssize(weights_)}, weights_)};
  }

 private:
  static constexpr int32_t next_branch = -1;

  // The highest number of the element type that is at most the value, or below it. NaN if there is none.
  double highest(double value, bool is_strict) const {
    constexpr float bottom = -std::numeric_limits<float>::infinity();
    if (is_strict && value == bottom) return std::numeric_limits<double>::quiet_NaN();
    if (is_strict) value = std::nextafter(value, double{bottom});
    if (element_ == ElementType::float64) return value;
    const auto rounded = static_cast<float>(value);
    return rounded > value ? std::nextafter(rounded, bottom) : rounded;
  }

  void write_branch(const TreeNode& node, double threshold, bool nan_is_low, int64_t low, int64_t high) {
    branches_.push_back({static_cast<int32_t>(node.feature), nan_is_low ? 1 : 0, static_cast<int32_t>(low),
                         static_cast<int32_t>(high)});
    thresholds_.push_back(threshold);
  }

  // Climbs through the members: what lies below one is outside, and what is then at most that one is inside.
  void write_set(const TreeNode& node) {
    const bool is_negated = node.test == TreeTest::unequal;
    const int64_t inside = is_negated ? node.if_false : node.if_true;
    const int64_t outside = is_negated ? node.if_true : node.if_false;
    std::vector<double> members = node.values;
    std::erase_if(members, [](double member) { return std::isnan(member); });
    std::ranges::sort(members);
    if (members.empty()) members.push_back(std::numeric_limits<double>::quiet_NaN());
    for (size_t index = 0; index < members.size(); ++index) {
      write_branch(node, highest(members[index], true), is_negated || !node.nan_is_true, outside,
                   next_branch);
      write_branch(node, highest(members[index], false), true, inside,
                   index + 1 < members.size() ? next_branch : outside);
    }
  }

  int32_t write_leaf(const TreeNode& node, int64_t targets) {
    const auto first = static_cast<int32_t>(votes_.size());
    for (const auto& [target, weight] : node.votes) {
      if (target < 0 || target >= std::min(targets, largest_index))
        fail(ErrorKind::bad_model, "a leaf votes for target {} of {}", target, targets);
      votes_.push_back({static_cast<int32_t>(target), 0});
      weights_.push_back(weight);
    }
    if (node.votes.empty()) {
      votes_.push_back({-1, 0});
      weights_.push_back(0);
    }
    votes_.back().ends_leaf = 1;
    return ~first;
  }

  ElementType element_;
  std::vector<ForestBranch> branches_;
  std::vector<double> thresholds_;
  std::vector<ForestVote> votes_;
  std::vector<double> weights_;
};

}  // namespace

Term add_forest(NodeContext& node, Term x, const std::vector<TreeNode>& nodes, std::span<const int64_t> roots,
                const ForestAttributes& attributes) {
  TableWriter writer(x.element());
  std::vector<int32_t> references(nodes.size());
  for (const int64_t index : parents_first(nodes, roots))
    references[index] = writer.write(nodes[index], attributes.targets);
  std::vector<int32_t> starts;
  for (const int64_t root : roots) starts.push_back(references[root]);
  std::vector<Value*> inputs = {x, node.constant(integer_table(starts, {std::ssize(starts)}))};
  for (Tensor& table : writer.finish(references)) inputs.push_back(node.constant(std::move(table)));
  return node.add(ops::forest, std::move(inputs), attributes);
}

}  // namespace graphmill::onnx
