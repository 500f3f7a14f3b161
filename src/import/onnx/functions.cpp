#include "import/onnx/functions.h"

#include <algorithm>
#include <unordered_map>

#include "base/error_context.h"
#include "import/onnx/selection.h"

namespace graphmill::onnx {
namespace {

// Calls and subgraphs count alike. The limit bounds the recursion here and in all that follows.
constexpr int deepest_nesting = 100;
// A small file can describe exponentially many nodes.
constexpr int64_t max_copied_nodes = 1 << 20;

// Copies a function's nodes for one call.
class Call {
 public:
  Call(const FileNode& caller, const FileFunction& function, int64_t& copied_nodes)
      : caller_(caller),
        function_(function),
        copied_nodes_(copied_nodes),
        suffix_(fmt::format("#{}", ++copied_nodes)) {}

  std::vector<FileNode> nodes() && {
    const FileGraph& body = function_.body;
    if (caller_.inputs.size() > body.inputs.size() || caller_.outputs.size() > body.outputs.size()) {
      fail(ErrorKind::bad_model, "the function has only {} inputs and {} outputs", body.inputs.size(),
           body.outputs.size());
    }
    for (size_t index = 0; index < body.inputs.size(); ++index) {
      names_[body.inputs[index].name] = index < caller_.inputs.size() ? caller_.inputs[index] : "";
    }
    std::vector<FileNode> nodes;
    for (size_t index = 0; index < caller_.outputs.size(); ++index) {
      const std::string& output = caller_.outputs[index];
      if (output.empty()) continue;
      const auto [entry, is_new] = names_.try_emplace(body.outputs[index].name, output);
      if (is_new) continue;
      nodes.push_back({.name = caller_.name,
                       .op = "Identity",
                       .opset = 1,
                       .inputs = {entry->second},
                       .outputs = {output}});
    }
    for (const FileNode& node : body.nodes) nodes.push_back(copy(node));
    return nodes;
  }

 private:
  void rename(std::string& name) const {
    const auto entry = names_.find(name);
    if (!name.empty()) name = entry != names_.end() ? entry->second : name + suffix_;
  }

  // Null where neither the call nor the function has a value.
  const AttributeValue* find_attribute(const std::string& name) const {
    for (const FileAttributes* attributes : {&caller_.attributes, &function_.defaults}) {
      if (const auto entry = attributes->find(name); entry != attributes->end()) return &entry->second;
    }
    return nullptr;
  }

  FileNode copy(const FileNode& original) const {
    if (++copied_nodes_ > max_copied_nodes) {
      fail(ErrorKind::limit, "the functions expand to more than {} nodes", max_copied_nodes);
    }
    FileNode node = original;
    node.name = caller_.name + "/" + node.name;
    for (std::string& name : node.inputs) rename(name);
    for (std::string& name : node.outputs) rename(name);
    for (const auto& [name, value] : original.attributes) {
      if (const auto* graph = std::get_if<std::shared_ptr<FileGraph>>(&value))
        node.attributes[name] = copy(**graph);
      const auto* reference = std::get_if<AttributeReference>(&value);
      if (reference == nullptr) continue;
      if (const AttributeValue* given = find_attribute(reference->name)) {
        node.attributes[name] = *given;
      } else {
        node.attributes.erase(name);
      }
    }
    return node;
  }

  std::shared_ptr<FileGraph> copy(const FileGraph& original) const {
    auto graph =
        std::make_shared<FileGraph>(FileGraph{{}, original.weights, original.inputs, original.outputs});
    for (const FileNode& node : original.nodes) graph->nodes.push_back(copy(node));
    for (auto& [name, weight] : graph->weights) rename(name);
    for (Declaration& input : graph->inputs) rename(input.name);
    for (Declaration& output : graph->outputs) rename(output.name);
    return graph;
  }

  const FileNode& caller_;
  const FileFunction& function_;
  int64_t& copied_nodes_;
  // Sets the names inside this call apart from all others.
  std::string suffix_;
  std::unordered_map<std::string, std::string> names_;
};

class Inliner {
 public:
  explicit Inliner(const ModelFile& model) : model_(model) {}

  void expand(FileGraph& graph, int depth) {
    for (FileNode& node : std::exchange(graph.nodes, {})) add(std::move(node), graph.nodes, depth);
  }

 private:
  void add(FileNode node, std::vector<FileNode>& nodes, int depth) {
    if (depth > deepest_nesting) {
      fail(ErrorKind::limit, "functions and subgraphs are nested more than {} deep", deepest_nesting);
    }
    for (auto& [name, value] : node.attributes) {
      auto* graph = std::get_if<std::shared_ptr<FileGraph>>(&value);
      if (graph == nullptr) continue;
      // Several nodes may have been given the same graph.
      *graph = std::make_shared<FileGraph>(**graph);
      copied_nodes_ += std::ssize((*graph)->nodes);
      expand(**graph, depth + 1);
    }
    const auto entry = model_.functions.find({node.op, node.overload});
    if (entry == model_.functions.end()) return nodes.push_back(std::move(node));
    const FileFunction& function = entry->second;
    if (std::ranges::count(callers_, &function) > 0)
      fail(ErrorKind::bad_model, "the function {} calls itself", node.op);
    std::vector<FileNode> body;
    with_context(describe(node), [&] { body = Call(node, function, copied_nodes_).nodes(); });
    callers_.push_back(&function);
    for (FileNode& inner : body) add(std::move(inner), nodes, depth + 1);
    callers_.pop_back();
  }

  const ModelFile& model_;
  std::vector<const FileFunction*> callers_;
  int64_t copied_nodes_ = 0;
};

}  // namespace

void inline_functions(ModelFile& model) {
  if (!model.functions.empty()) Inliner(model).expand(model, 0);
}

}  // namespace graphmill::onnx
