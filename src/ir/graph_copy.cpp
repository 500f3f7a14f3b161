#include "ir/graph_copy.h"

namespace graphmill {

std::vector<Value*> GraphCopy::inputs_of(const Node& original) const {
  std::vector<Value*> inputs = original.inputs();
  for (Value*& input : inputs) {
    if (input == nullptr) continue;
    int index = 0;
    while (&input->producer().output(index) != input) ++index;
    input = &copy_of(input->producer()).output(index);
  }
  return inputs;
}

Node& GraphCopy::copy(const Node& original) {
  return *(copies_[original.id()] = &add_copy(graph, original, inputs_of(original)));
}

Node& GraphCopy::substitute(const Node& original, const Op& op, std::vector<Value*> inputs,
                            Attributes attributes) {
  Node& node = graph.add(op, std::move(inputs), std::move(attributes));
  node.sources = original.sources;
  node.stream_label = original.stream_label;
  node.is_target = original.is_target;
  for (int index = 0; index < node.output_count(); ++index)
    node.output(index).name = original.output(index).name;
  return *(copies_[original.id()] = &node);
}

void GraphCopy::copy_control_inputs(const Node& original) {
  for (const Node* before : original.control_inputs())
    graph.add_control_edge(copy_of(*before), copy_of(original));
}

}  // namespace graphmill
