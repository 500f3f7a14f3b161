// The text form of a graph, `.gmir`. One node a line, each after the nodes that it reads:
//
//   gmir 1
//   %x = Input() {type=float32[batch, 2]}                 # a comment
//   %w = Constant() {value=float32[2]{0.5, -inf}}
//   %"a/b" = Add(%x, %w) : float32[batch, 2]              # types are optional, and checked
//   %p, %q = Split(%"a/b", _) {axis=1, parts=2} after(%w) # `_` leaves out an input; after: control edges
//   Output(%q) {name="y"}
#pragma once

#include "ir/graph.h"
#include "ir/op_alias.h"

namespace graphmill {

struct PrintOptions {
  // Writes "..." for the elements of large constants. The text is then a dump, and cannot be read back.
  bool elide_weights = false;
};

std::string print_graph(const Graph& graph, const PrintOptions& options = {});
// Errors give the line.
Graph parse_graph(std::string_view text, const OpList& known_ops, std::span<const OpAlias> aliases = {});

// "axis=1, parts=2": the fields that differ from the op's defaults. Equal text means equal attributes.
std::string print_attributes(const Op& op, const Attributes& attributes, const PrintOptions& options = {});
// "float32[2]{0.5, -inf}".
std::string print_tensor(const TensorView& tensor, const PrintOptions& options = {});
Tensor parse_tensor(std::string_view text);

}  // namespace graphmill
