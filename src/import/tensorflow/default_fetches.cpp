// Guesses the outputs of a graph that names none.
#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "import/tensorflow/convert.h"
#include "import/tensorflow/inputs.h"

namespace graphmill::tensorflow {
namespace {

bool is_summary_op(const FileNode& node) {
  return node.op.find("Summary") != std::string::npos;
}

// Inputs, state, and the ops that exist to change, save or check state or to steer.
bool computes_nothing(const FileNode& node) {
  constexpr std::string_view beginnings[] = {"Assert",
                                             "Assign",
                                             "ControlTrigger",
                                             "Placeholder",
                                             "Save",
                                             "Restore",
                                             "MergeV2Checkpoints",
                                             "InitializeTable",
                                             "LookupTableImport",
                                             "MakeIterator",
                                             "NoOp",
                                             "PrintV2",
                                             "Switch",
                                             "RefSwitch",
                                             "VarIsInitializedOp",
                                             "IsVariableInitialized"};
  const Converter* converter = find_converter(node.op);
  return node.op == "Const" || is_variable(node) || is_summary_op(node) ||
         (converter != nullptr && converter->variable_use == VariableUse::updates) ||
         std::ranges::any_of(beginnings,
                             [&](std::string_view beginning) { return node.op.starts_with(beginning); });
}

// A saver's file name, a variable's snapshot or a branch's unused pivot.
bool is_left_over(const NodeIndex& nodes, const FileNode& node) {
  if ((node.op != "Identity" && node.op != "ReadVariableOp") || node.inputs.empty()) return false;
  const bool is_scoped = node.name.find('/') != std::string::npos;
  if (is_scoped && (node.name.starts_with("save/") || node.name.starts_with("save_"))) return true;
  const FileNode* input = nodes.find(parse_tensor_name(node.inputs.front()).node);
  return input != nullptr && is_scoped &&
         (is_variable(*input) || input->op == "Switch" || input->op == "Const");
}

}  // namespace

std::vector<std::string> default_fetches(const GraphFile& file) {
  const NodeIndex nodes(file.nodes);
  absl::flat_hash_set<std::string_view> consumed;
  for (const FileNode& node : file.nodes) {
    if (is_summary_op(node)) continue;
    for (const std::string_view input : node.inputs)
      consumed.insert(input.starts_with('^') ? input.substr(1) : parse_tensor_name(input).node);
  }
  std::vector<std::string> fetches;
  for (const FileNode& node : file.nodes) {
    if (!consumed.contains(node.name) && !computes_nothing(node) && !is_left_over(nodes, node))
      fetches.push_back(node.name);
  }
  return fetches;
}

}  // namespace graphmill::tensorflow
