#include "ops/control/branching.h"

#include <algorithm>

#include "ops/control/control_flow.h"

namespace graphmill {
namespace {

void require_one_element(const TensorView& selector) {
  if (!selector.shape.empty() && selector.size() != 1) {
    fail(ErrorKind::bad_input, "a condition or a branch index must have one element, but has the shape {}",
         to_string(selector.shape));
  }
}

}  // namespace

bool is_structured(const Node& node) {
  return node.is(ops::if_else) || node.is(ops::switch_case) || node.is(ops::while_loop);
}

bool touches_state(const Node& node) {
  const std::span<const Subgraph> graphs = subgraphs_of(node);
  if (graphs.empty()) return node.op().has_effects && !node.is(ops::output);
  return std::ranges::any_of(graphs, [](const Subgraph& graph) {
    return std::ranges::any_of(graph->ordered_nodes(),
                               [](const Node* inner) { return touches_state(*inner); });
  });
}

bool holds(const TensorView& condition) {
  require_one_element(condition);
  return *condition.as<bool>();
}

size_t chosen_branch(const TensorView& selector, size_t branches) {
  if (selector.type == ElementType::boolean) return holds(selector) ? 0 : 1;
  require_one_element(selector);
  return std::min(static_cast<size_t>(selector.integer_at(0)), branches - 1);
}

TensorType shape_under(const TensorType& type, const Bindings* bindings) {
  TensorType result{type.element, type.shape};
  if (bindings == nullptr || !result.shape) return result;
  for (Dim& dim : *result.shape) {
    dim = dim.evaluate(*bindings);
    if (dim.is_constant() && dim.value() < 0) dim = Dim::unknown();
  }
  return result;
}

void require_argument(const TensorType& argument, const TensorType& parameter, size_t position,
                      const Bindings* bindings) {
  const TensorType wanted = shape_under(parameter, bindings);
  if (contradict(argument, wanted)) {
    fail(ErrorKind::bad_model, "argument {} is {}, but its parameter is {}", position, to_string(argument),
         to_string(wanted));
  }
}

}  // namespace graphmill
