#include "import/tensorflow/saver.h"

#include <set>

#include "base/error.h"
#include "import/tensorflow/references.h"

namespace graphmill::tensorflow {
namespace {

constexpr int deepest_calls = 16;
constexpr int most_identities = 16;

// One output of a node. Null where it cannot be followed.
struct Origin {
  const FileNode* node = nullptr;
  int index = 0;
};

class SaverReader {
 public:
  explicit SaverReader(const ModelFile& model) : file_(model.graph) {
    for (const FileNode* node : needed_nodes(file_, {.targets = {model.restore_node}})) included_.insert(node);
  }

  // `arguments` says where a function's parameters come from.
  void read(const std::vector<FileNode>& nodes, const std::map<std::string_view, Origin>& arguments,
            int depth) {
    const Scope scope{nodes_by_name(nodes), arguments};
    for (const FileNode& node : nodes) {
      if (!included_.empty() && !included_.contains(&node)) continue;
      if (node.op == "Assign" || node.op == "AssignVariableOp") read_assignment(scope, node, 1);
      if (node.op == "LookupTableImport" || node.op == "LookupTableImportV2") read_assignment(scope, node, 2);
      if (node.op.ends_with("PartitionedCall") && depth < deepest_calls) read_call(scope, node, depth);
    }
  }

  SavedTensors saved;

 private:
  struct Scope {
    NodesByName nodes;
    const std::map<std::string_view, Origin>& arguments;
  };

  static Origin origin_of(const Scope& scope, const FileNode* node, size_t input) {
    for (int step = 0; step < most_identities && input < node->inputs.size(); ++step) {
      const Reference reference = parse_reference(node->inputs[input]);
      if (scope.arguments.contains(reference.node)) return scope.arguments.at(reference.node);
      if (!scope.nodes.contains(reference.node)) break;
      node = scope.nodes.at(reference.node);
      if (node->op != "Identity") return {node, reference.index};
      input = 0;
    }
    return {};
  }

  // One constant lists the keys of all variables, so it is decoded once.
  std::string text_at(const Origin& list, int index) {
    if (list.node == nullptr) return "";
    const auto value = list.node->attributes.find("value");
    if (value == list.node->attributes.end() || !value->second.tensor) return "";
    if (!lists_.contains(list.node)) lists_[list.node] = value->second.tensor();
    const Tensor& texts = lists_[list.node];
    if (texts.type != ElementType::string || index < 0 || index >= texts.size())
      fail(ErrorKind::bad_model, "node '{}' holds no string number {} for the saver", list.node->name, index);
    return std::string(texts.string_at(index));
  }

  void read_assignment(const Scope& scope, const FileNode& node, size_t value_count) {
    std::vector<SavedTensor> tensors;
    for (size_t input = 1; input <= value_count; ++input) {
      const auto [reader, index] = origin_of(scope, &node, input);
      if (reader == nullptr || !reader->op.starts_with("Restore")) return;
      tensors.push_back({text_at(origin_of(scope, reader, 1), index),
                         reader->op == "Restore" ? "" : text_at(origin_of(scope, reader, 2), index)});
    }
    saved.emplace(origin_of(scope, &node, 0).node, std::move(tensors));
  }

  void read_call(const Scope& scope, const FileNode& node, int depth) {
    const auto attribute = node.attributes.find("f");
    if (attribute == node.attributes.end() || attribute->second.functions.empty()) return;
    const auto found = file_.functions.find(attribute->second.functions.front());
    if (found == file_.functions.end() || !called_.insert(&node).second) return;
    const Function& function = found->second;
    std::map<std::string_view, Origin> arguments;
    for (size_t index = 0; index < function.parameters.size(); ++index)
      arguments[function.parameters[index].name] = origin_of(scope, &node, index);
    read(function.nodes, arguments, depth + 1);
  }

  const GraphFile& file_;
  // The nodes of the model's own saver. Empty if it names none.
  std::set<const FileNode*> included_;
  std::unordered_map<const FileNode*, Tensor> lists_;
  std::set<const FileNode*> called_;
};

}  // namespace

SavedTensors find_saved_tensors(const ModelFile& model) {
  SaverReader reader(model);
  reader.read(model.graph.nodes, {}, 0);
  return std::move(reader.saved);
}

}  // namespace graphmill::tensorflow
