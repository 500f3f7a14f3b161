// What a converter sees of one ONNX node, and how it adds to the graph. Every input and attribute must be
// read or expressly ignored, or the node is refused, so nothing that could change the answer goes unnoticed.
#pragma once

#include <set>

#include "import/onnx/model_file.h"
#include "ops/compose/term.h"

namespace graphmill::onnx {

using namespace compose;

class NodeContext;
class Scope;

// Returns the node's first output.
using Converter = Term (*)(NodeContext&);

class NodeContext final : public Composer {
 public:
  NodeContext(Scope& scope, const FileNode& node, std::vector<Value*> inputs,
              std::vector<bool> needed_outputs);

  // Gives an entry for each output, which is null only where that is not needed.
  std::vector<Value*> convert(Converter converter) &&;

  // The version of the op's domain.
  int opset() const { return static_cast<int>(node_.opset); }
  const FileNode& file_node() const { return node_; }
  Scope& scope() const { return scope_; }

  // ONNX's number for the value's element type, which may be a narrow one (data_types.h).
  int64_t data_type(const Value* value) const;
  // The same elements, known to be of that type. They must be values of it, in its holder type.
  Term with_data_type(Value* value, int64_t data_type);

  Term input(int index);
  // Null where it is left out.
  Term optional_input(int index);
  // A list that was an attribute in early opsets and is an input in later ones. Null where it is neither.
  Term list_operand(std::string_view attribute, int input);
  // One or more, and none left out.
  std::vector<Value*> inputs();
  int input_count() const { return static_cast<int>(inputs_.size()); }
  void ignore_input(int index) { optional_input(index); }

  int output_count() const { return static_cast<int>(outputs_.size()); }
  bool has_output(int index) const { return index < output_count() && !node_.outputs[index].empty(); }
  bool needs_output(int index) const { return index < output_count() && needed_outputs_[index]; }
  void set_output(int index, Value* value);

  // An attribute without a fallback is required. An absent list is empty.
  bool has(std::string_view name) const { return node_.attributes.contains(name); }
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = std::nullopt);
  bool flag(std::string_view name, bool fallback = false) { return integer(name, fallback) != 0; }
  // Takes an integer too.
  float real(std::string_view name, std::optional<float> fallback = std::nullopt);
  std::string text(std::string_view name, std::optional<std::string> fallback = std::nullopt);
  Shape integers(std::string_view name);
  std::vector<double> reals(std::string_view name);
  // These copy nothing, so they suit long lists.
  std::span<const int64_t> integer_span(std::string_view name);
  std::span<const double> real_span(std::string_view name);
  const std::vector<std::string>& texts(std::string_view name);
  Tensor tensor(std::string_view name) { return stored_tensor(name).read(); }
  const StoredTensor& stored_tensor(std::string_view name);
  const FileGraph& graph(std::string_view name);
  const Declaration& declared_type(std::string_view name);
  void ignore(std::string_view name) { unread_attributes_.erase(name); }

  // What a text attribute stands for. The first option is the default; any other text is refused.
  template <typename Meaning>
  Meaning choice(std::string_view name, std::initializer_list<std::pair<std::string_view, Meaning>> options) {
    const std::string chosen = text(name, std::string(options.begin()->first));
    for (const auto& [spelling, meaning] : options) {
      if (spelling == chosen) return meaning;
    }
    fail(ErrorKind::unsupported, "{} '{}' is not supported", name, chosen);
  }

  // Adds a node whose outputs are those of the ONNX node, and returns the first.
  Term add_with_outputs(const Op& op, std::vector<Value*> inputs, Attributes attributes);

 private:
  Node& add_node(const Op& op, std::vector<Value*> inputs, Attributes attributes) override;
  template <typename Wanted>
  const Wanted& attribute(std::string_view name, const Wanted* fallback, std::string_view kind);
  template <typename Element>
  const std::vector<Element>& list_attribute(std::string_view name, std::string_view kind);

  Scope& scope_;
  const FileNode& node_;
  std::vector<Value*> inputs_;
  std::vector<bool> needed_outputs_;
  std::vector<Value*> outputs_;
  std::set<int> unread_inputs_;
  std::set<std::string_view> unread_attributes_;
};

}  // namespace graphmill::onnx
