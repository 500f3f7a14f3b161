// What a converter sees of one TensorFlow node, and how it adds to the graph. Files may leave out attributes
// that have their default, so a converter gives that default as the fallback.
//
// In loops and branches the ranks of inputs are often unknown until the passes have run. A converter must
// work without them wherever the op allows. The importer sees to control edges, frames, deadness and names.
#pragma once

#include "import/tensorflow/model.h"
#include "ops/compose/term.h"

namespace graphmill::tensorflow {

using namespace compose;

struct Site;

// The node's outputs in order. One that is null, or left off the end, is refused if something needs it.
using Outputs = std::vector<Value*>;

class NodeContext final : public Composer {
 public:
  NodeContext(Graph& graph, Site& site, const FileNode& node, std::string name, std::vector<Value*> inputs)
      : graph_(graph), site_(site), node_(node), name_(std::move(name)), inputs_(std::move(inputs)) {}

  const std::string& op() const { return node_.op; }
  // Unique in the model, even where a function is called twice.
  const std::string& name() const { return name_; }

  int input_count() const { return static_cast<int>(inputs_.size()); }
  // Fails if there is none.
  Term input(int index);
  // The same, where nothing is added.
  Value* input(int index) const;
  const std::vector<Value*>& inputs() const { return inputs_; }
  std::vector<Value*> inputs(int first, int64_t count) const;
  // The input's value where it follows from constants alone, seen through Identity, Enter and Switch.
  std::optional<Tensor> known_input(int index) const;
  // The same, for ops that cannot do without. Fails as unsupported, naming `what`, if it is not known.
  Tensor required_constant(int index, std::string_view what) const;
  Shape required_integers(int index, std::string_view what) const;
  int64_t required_integer(int index, std::string_view what) const;

  // An attribute without a fallback is required. An absent list is empty.
  bool has(std::string_view name) const { return node_.attributes.contains(name); }
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = std::nullopt) const;
  bool flag(std::string_view name, bool fallback = false) const { return integer(name, fallback) != 0; }
  float real(std::string_view name, std::optional<float> fallback = std::nullopt) const;
  std::string text(std::string_view name, std::optional<std::string> fallback = std::nullopt) const;
  ElementType type(std::string_view name, std::optional<ElementType> fallback = std::nullopt) const;
  // Unset if absent or of unknown rank.
  std::optional<Dims> shape(std::string_view name) const;
  Tensor tensor(std::string_view name) const;
  // For lists. Empty if absent.
  const Attribute& list(std::string_view name) const;

  // Converts another of TensorFlow's ops on these inputs, with this node's attributes.
  Outputs convert_as(std::string_view op, std::vector<Value*> inputs);

  const std::vector<Node*>& added() const { return added_; }
  // For the converters of variables and control flow.
  Site& site() const { return site_; }

 private:
  Node& add_node(const Op& op, std::vector<Value*> inputs, Attributes attributes) override;

  Graph& graph_;
  Site& site_;
  const FileNode& node_;
  std::string name_;
  std::vector<Value*> inputs_;
  std::vector<Node*> added_;
};

// What an op does with variables. One that does nothing refuses a variable's handle.
enum class VariableUse : std::uint8_t { none, reads_or_forwards, updates };

struct Converter {
  Outputs (*convert)(NodeContext&) = nullptr;
  // Only for an op with several named outputs, since functions refer to those by name: the names in order, as
  // in "values indices". A list has the attribute that gives its length, or whose length it has: "output*N".
  std::string_view output_names;
  VariableUse variable_use = VariableUse::none;
  // How many leading inputs stay references. Any other reference is read before the converter sees it.
  int references = 0;
};

// By TensorFlow's names for the ops. Each file in converters/ has a function that adds its family.
using ConverterTable = std::map<std::string_view, Converter>;

// For an op that has no attributes, and the same inputs as ours.
template <const Op& op>
Outputs direct(NodeContext& node) {
  return node.add_all(op, node.inputs());
}

// For an op that is a function of the vocabulary.
template <Term (*function)(Term)>
Outputs of_input(NodeContext& node) {
  return {function(node.input(0))};
}

}  // namespace graphmill::tensorflow
