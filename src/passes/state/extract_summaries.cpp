// A watched value needs no step of its own: it is one more output, which the executor reports beside the
// user's. A Summary that may not run (in a branch, a loop or a frame) or that computes something stays.
#include <algorithm>

#include "flow/frames.h"
#include "ir/graph_copy.h"
#include "ops/state/summary.h"
#include "ops/state/variables.h"
#include "passes/pass.h"

namespace graphmill {
namespace {

// An output is not checked as a Summary is, so the type rule must have seen all that it asks about.
bool is_plain(const Node* node) {
  if (!node->is(ops::summary)) return false;
  const auto& attributes = node->attributes<SummaryAttributes>();
  if (node->has_input(1) || attributes.has_buckets) return false;
  const TensorType& type = node->input(0).type();
  if (attributes.kind == SummaryKind::scalar) return type.constant_shape().has_value();
  return attributes.kind != SummaryKind::image || (type.has_rank(4) && type.dim(3).is_constant());
}

// What followed the summary also followed the watched value, and goes on doing so through a NoOp.
void extract(const Node& summary, GraphCopy& copy) {
  const auto& attributes = summary.attributes<SummaryAttributes>();
  Value* watched = copy.inputs_of(summary).front();
  copy.graph.add(ops::output, {watched}, OutputAttributes{attributes.name, attributes.kind}).sources =
      summary.sources;
  Node& done = copy.copy_of(summary);
  if (is_unneeded(done)) {
    copy.graph.erase(done);
  } else {
    copy.graph.add_control_edge(watched->producer(), done);
  }
}

int extract_all(Rewriter& rewriter) {
  const std::vector<Node*> nodes = rewriter.graph().ordered_nodes();
  if (std::ranges::none_of(nodes, is_plain) ||
      std::ranges::any_of(nodes, [](const Node* node) { return is_frame_op(*node); }))
    return 0;
  GraphCopy copy(rewriter.graph());
  std::vector<const Node*> summaries;
  for (const Node* node : nodes) {
    if (is_plain(node)) {
      copy.substitute(*node, ops::no_op, {}, {}).is_target = false;
      summaries.push_back(node);
    } else {
      copy.copy(*node);
    }
    copy.copy_control_inputs(*node);
  }
  for (const Node* summary : summaries) extract(*summary, copy);
  rewriter.replace_graph(std::move(copy.graph));
  return static_cast<int>(summaries.size());
}

}  // namespace

const Pass passes::extract_summaries = {.name = "extract-summaries", .run = extract_all};

}  // namespace graphmill
