// A product of few rows waits on memory for its weights, if a model's are more than the caches hold. So they
// are kept in 16 bits where that loses nothing. With many rows, expanding them costs what the fetching saves.
#include "engines/vector/passes/passes.h"
#include "ops/linalg/matmul.h"

namespace graphmill {
namespace {

// This decides the layout of weights, and so is the same on every machine.
constexpr size_t min_streamed_bytes = size_t{64} << 20;
// Beyond this, each block of rows would expand the weights anew.
constexpr int64_t max_streamed_rows = 144;

bool may_wait_for_weights(const Node& node) {
  if (!node.is(ops::dense) || node.input(1).constant() == nullptr) return false;
  const std::optional<Dims>& shape = node.output().type().shape;
  return !shape || product(std::span(*shape).first(shape->size() - 1)).lowest() <= max_streamed_rows;
}

int mark_streamed_weights(Rewriter& rewriter) {
  std::vector<Node*> nodes = rewriter.own_nodes();
  std::erase_if(nodes, [](const Node* node) { return !may_wait_for_weights(*node); });
  size_t bytes = 0;
  for (const Node* dense : nodes) bytes += dense->input(1).constant()->bytes();
  if (bytes < min_streamed_bytes) return 0;
  for (Node* dense : nodes) {
    auto attributes = dense->attributes<DenseAttributes>();
    attributes.compact_weights = true;
    rewriter.replace(*dense, rewriter.add(ops::dense, dense->inputs(), attributes));
    rewriter.finish_rewrite();
  }
  return static_cast<int>(nodes.size());
}

}  // namespace

const Pass passes::compact_weights = {.name = "compact-weights", .run = mark_streamed_weights};

}  // namespace graphmill
