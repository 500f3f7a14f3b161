// The names of one ONNX graph while it is converted, and what ONNX knows of its values beyond their types.
#pragma once

#include <unordered_map>

#include "ir/graph.h"

namespace graphmill::onnx {

struct Notes {
  // Set where the value holds one of the narrow types.
  int64_t narrow_type = 0;
};

class Scope {
 public:
  explicit Scope(Graph& graph) : graph_(graph) {}

  Graph& graph() const { return graph_; }
  void define(const std::string& name, Value* value) { values_[name] = value; }
  Value* find(const std::string& name) const { return values_.at(name); }
  Notes& notes(const Value* value) { return notes_[value]; }

 private:
  Graph& graph_;
  std::unordered_map<std::string, Value*> values_;
  std::unordered_map<const Value*, Notes> notes_;
};

}  // namespace graphmill::onnx
