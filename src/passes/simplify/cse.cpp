// Common subexpression elimination: of the nodes that do the same thing to the same values, the first stays.
#include <algorithm>
#include <map>
#include <memory_resource>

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

class Deduplicator {
 public:
  explicit Deduplicator(Rewriter& rewriter) : rewriter_(rewriter), is_put_off_(rewriter.graph().id_limit()) {}

  int run() {
    int changes = 0;
    for (Node* node : rewriter_.own_nodes()) {
      if (node->is(ops::input) || node->op().has_effects || node->output_count() == 0) continue;
      // Most nodes are the only reader of some value, and so have no twin, until that value gets more.
      is_put_off_[node->id()] = std::ranges::any_of(
          node->inputs(), [](const Value* input) { return input != nullptr && input->uses().size() == 1; });
      if (is_put_off_[node->id()]) continue;
      const Node& first = first_like(*node);
      if (&first == node || node->is_target) continue;
      merge(*node, first);
      ++changes;
    }
    return changes;
  }

 private:
  const Node& first_like(Node& node) {
    return *first_nodes_.emplace(computation_of(node), &node).first->second;
  }

  void merge(Node& node, const Node& first) {
    std::vector<Value*> outputs(first.output_count());
    for (int index = 0; index < first.output_count(); ++index) {
      Value& output = *(outputs[index] = &first.output(index));
      if (output.uses().size() != 1 || !is_put_off_[output.uses().front().node->id()]) continue;
      first_like(*output.uses().front().node);
      is_put_off_[output.uses().front().node->id()] = false;
    }
    rewriter_.replace(node, outputs);
    rewriter_.finish_rewrite();
  }

  Rewriter& rewriter_;
  // By node id.
  std::vector<bool> is_put_off_;
  // Freed one by one, the entries would leave gaps all over the heap.
  std::pmr::monotonic_buffer_resource memory_;
  std::pmr::map<Computation, Node*> first_nodes_{&memory_};
};

int merge_duplicates(Rewriter& rewriter) {
  return Deduplicator(rewriter).run();
}

}  // namespace

const Pass passes::cse = {.name = "cse", .run = merge_duplicates};

}  // namespace graphmill
