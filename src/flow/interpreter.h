// The token interpreter runs a graph node by node on the plain kernels, and frames as TensorFlow does. It is
// the oracle for structured control flow, and the fallback where structuring declines.
#pragma once

#include "ir/graph.h"
#include "ir/resources.h"

namespace graphmill {

class Interpreter {
 public:
  // The graph must outlive this. Fails if its frames are ill-formed.
  explicit Interpreter(const Graph& graph);
  ~Interpreter();

  // Arguments and results are in the order of the graph's inputs and outputs. A dead result is an error.
  // Strings in the results lie in the arguments, the graph and the resources.
  std::vector<Tensor> run(std::span<const Tensor> arguments, Resources& resources,
                          const Bindings& bindings) const;

  struct Layout;

 private:
  std::unique_ptr<const Layout> layout_;
};

}  // namespace graphmill
