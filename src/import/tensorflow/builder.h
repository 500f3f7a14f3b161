// Converts bodies into one graph, and traces variables through it.
//
// In place of a variable's handle or reference there flows a token: a bool that only ties the variable's
// reads and updates to a frame, a branch and an order. Which variable a token stands for is known here.
#pragma once

#include "import/tensorflow/library.h"
#include "import/tensorflow/ties.h"
#include "ops/state/variables.h"

namespace graphmill::tensorflow {

struct Token {
  VariableAttributes variable;
  // A reference is read by whatever consumes it; a handle only by the ops for that.
  bool is_reference = false;
};

// Whether both are null, or stand for one variable in one way.
bool same_variable(const Token* first, const Token* second);

// One call of a function, or the main graph.
struct Call {
  // Goes before the names of the nodes.
  std::string prefix;
  std::vector<Value*> arguments;
  // What the body waits for.
  Nodes controls;
};

struct Returned {
  std::vector<Value*> results;
  // What to wait for besides the results.
  Nodes effects;
};

class Builder {
 public:
  Builder(Graph& graph, const Library& library)
      : graph_(graph), library_(library), ties_(graph, library.has_frames(), library.has_updates()) {}

  Graph& graph() const { return graph_; }
  const Library& library() const { return library_; }
  Ties& ties() { return ties_; }

  Value* add_input(const std::string& name, TensorType type);
  Returned add_body(const Body& body, const Call& call);
  Returned add_function(const std::string& name, const Call& call);

  // Null for an ordinary value.
  const Token* token(const Value* value) const;
  // Does nothing for a null token.
  void set_token(const Value* value, const Token* token);
  // The variable's value once the token and `before` are there.
  Value* read(Value* token, Nodes before, const std::string& source);
  // Called with the value at each end of a back edge. Fails if they do not agree.
  void match_back_edge(const std::string& name, const Value* value);

 private:
  struct Converted {
    Outputs outputs;
    Nodes done;
  };

  Converted add_step(const Step& step, const Call& call, std::vector<Value*> inputs, Nodes controls);
  void read_references(const Converter& converter, Site& site, const std::string& name,
                       std::vector<Value*>& inputs);

  Graph& graph_;
  const Library& library_;
  Ties ties_;
  std::unordered_map<const Value*, Token> tokens_;
  std::unordered_map<std::string, const Value*> back_edges_;
};

// Where a node is being converted.
struct Site {
  Builder& builder;
  const Step& step;
  const Call& call;
  // What the node's outputs and effects wait for. A converter may change it.
  Nodes controls;
};

// For a node whose op is the name of a function. Defined in converters/functions.cpp.
Outputs convert_direct_call(NodeContext& node);

}  // namespace graphmill::tensorflow
