#include "import/onnx/scope.h"

namespace graphmill::onnx {

Scope Scope::inlined() const {
  Scope inner = nested(graph_);
  inner.depth_ = depth_;
  inner.notes_ = notes_;
  return inner;
}

Scope Scope::nested(Graph& subgraph) const {
  Scope inner(subgraph, conversion_);
  inner.depth_ = depth_ + 1;
  inner.source = source;
  return inner;
}

Notes& Scope::notes(const Value* value) const {
  Notes*& place = notes_->places[value];
  if (place == nullptr) place = &notes_->notes.emplace_back();
  return *place;
}

Node& Scope::add_node(const Op& op, std::vector<Value*> inputs, Attributes attributes) {
  while (!inputs.empty() && inputs.back() == nullptr) inputs.pop_back();
  Node& added = graph_.add(op, std::move(inputs), std::move(attributes));
  added.sources = {source};
  return added;
}

}  // namespace graphmill::onnx
