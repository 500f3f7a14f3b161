#include "import/tensorflow/references.h"

#include <charconv>
#include <set>

namespace graphmill::tensorflow {
namespace {

void add_called_functions(const GraphFile& file, std::vector<const FileNode*>& nodes) {
  std::set<std::string_view> called;
  const auto call = [&](const std::string& name) {
    const auto function = file.functions.find(name);
    if (function == file.functions.end() || !called.insert(name).second) return;
    for (const FileNode& node : function->second.nodes) nodes.push_back(&node);
  };
  // The list grows on the way.
  for (size_t next = 0; next < nodes.size(); ++next) {
    const FileNode& node = *nodes[next];
    call(node.op);
    for (const auto& attribute : node.attributes) {
      for (const std::string& name : attribute.second.functions) call(name);
    }
  }
}

}  // namespace

Reference parse_reference(std::string_view text) {
  if (text.starts_with('^')) text.remove_prefix(1);
  const size_t last_colon = text.rfind(':');
  if (last_colon == std::string_view::npos) return {text};
  Reference reference{text.substr(0, text.find(':'))};
  std::from_chars(text.data() + last_colon + 1, text.data() + text.size(), reference.index);
  return reference;
}

NodesByName nodes_by_name(const std::vector<FileNode>& nodes) {
  NodesByName by_name;
  for (const FileNode& node : nodes) by_name.emplace(node.name, &node);
  return by_name;
}

std::vector<const FileNode*> needed_nodes(const GraphFile& file, const Selection& selection) {
  std::set<Reference> fed;
  for (const Selection::Named& input : selection.inputs) fed.insert(parse_reference(input.tensor));
  NodesByName unseen = nodes_by_name(file.nodes);
  std::vector<const FileNode*> nodes;
  const auto visit = [&](std::string_view text) {
    const Reference reference = parse_reference(text);
    if (fed.contains(reference) && !text.starts_with('^')) return;
    if (const auto entry = unseen.extract(reference.node)) nodes.push_back(entry.mapped());
  };
  for (const Selection::Named& output : selection.outputs) visit(output.tensor);
  for (const std::string& target : selection.targets) visit(target);
  for (size_t next = 0; next < nodes.size(); ++next) {
    for (const std::string& input : nodes[next]->inputs) visit(input);
  }
  add_called_functions(file, nodes);
  return nodes;
}

}  // namespace graphmill::tensorflow
