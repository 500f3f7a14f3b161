// Common subexpression elimination: of the nodes that do the same thing to the same values, the first stays.
#include <algorithm>
#include <map>

#include "ir/text.h"
#include "passes/pass.h"

namespace graphmill {
namespace {

// Sorted and not hashed: a comparison stops at the first byte that differs, so weights are hardly read.
struct Computation {
  const Op* op = nullptr;
  std::vector<Value*> inputs;
  std::vector<Node*> control_inputs;
  std::string_view stream_label;
  std::string attributes;
  std::string_view constant_bytes;

  auto operator<=>(const Computation&) const = default;
};

Computation computation_of(const Node& node) {
  Computation computation;
  computation.op = &node.op();
  computation.inputs = node.inputs();
  computation.control_inputs = node.control_inputs();
  std::ranges::sort(computation.control_inputs);
  computation.stream_label = node.stream_label;
  if (const Tensor* tensor = node.output().constant()) {
    computation.attributes = to_string(node.output().type());
    computation.constant_bytes = {tensor->as<char>(), tensor->bytes()};
  } else {
    computation.attributes = print_attributes(node.op(), node.fields());
  }
  return computation;
}

int merge_duplicates(Rewriter& rewriter) {
  std::map<Computation, Node*> first_nodes;
  int changes = 0;
  for (Node* node : rewriter.own_nodes()) {
    if (node->is(ops::input) || node->op().has_effects || node->output_count() == 0) continue;
    const Node* first = first_nodes.emplace(computation_of(*node), node).first->second;
    if (first == node || node->is_target) continue;
    std::vector<Value*> outputs(first->output_count());
    for (int index = 0; index < first->output_count(); ++index) outputs[index] = &first->output(index);
    rewriter.replace(*node, outputs);
    rewriter.finish_rewrite();
    ++changes;
  }
  return changes;
}

}  // namespace

const Pass passes::cse = {.name = "cse", .run = merge_duplicates};

}  // namespace graphmill
