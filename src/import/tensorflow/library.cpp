#include "import/tensorflow/library.h"

#include <algorithm>

#include "base/error_context.h"
#include "ops/custom.h"

namespace graphmill::tensorflow {
namespace {

constexpr int deepest_call = 100;
constexpr int64_t max_nodes = 4'000'000;

std::vector<std::string> called_functions(const GraphFile& file, const FileNode& node) {
  std::vector<std::string> names;
  if (find_converter(node.op) == nullptr) {
    if (file.functions.contains(node.op)) names.push_back(node.op);
    return names;
  }
  for (const auto& [name, attribute] : node.attributes) {
    if (!name.starts_with('_'))
      names.insert(names.end(), attribute.functions.begin(), attribute.functions.end());
  }
  return names;
}

void require_depth(int depth, const std::string& function) {
  if (depth > deepest_call)
    fail(ErrorKind::limit, "calls nest more than {} deep at '{}'", deepest_call, function);
}

}  // namespace

Library::Library(const GraphFile& file, const Body& main, const CustomOps* custom_ops)
    : file_(file), custom_ops_(custom_ops) {
  survey(main, 0);
}

bool Library::is_custom(const std::string& op) const {
  return custom_ops_ != nullptr && custom_ops_->find(op) && !file_.functions.contains(op);
}

Library::Extent Library::survey(const Body& body, int depth) {
  Extent extent{.nodes = std::ssize(body.steps)};
  for (const Step& step : body.steps) {
    nodes_.push_back(step.node);
    const FileNode& node = *step.node;
    if (find_converter(node.op) != nullptr || !file_.functions.contains(node.op)) ++op_counts_[node.op];
    for (const std::string& name : called_functions(file_, node)) {
      if (!file_.functions.contains(name))
        fail(ErrorKind::bad_model, "{} calls the function '{}', which the model lacks", describe(node), name);
      const Extent callee = survey_function(name, depth + 1);
      extent.nodes += callee.nodes;
      extent.depth = std::max(extent.depth, callee.depth + 1);
      require_depth(extent.depth, name);
      if (extent.nodes > max_nodes)
        fail(ErrorKind::limit, "{} expands to more than {} nodes", describe(node), max_nodes);
    }
  }
  return extent;
}

Library::Extent Library::survey_function(const std::string& name, int depth) {
  const auto [position, is_new] = functions_.try_emplace(name);
  Entry& entry = position->second;
  if (entry.body) return entry.extent;
  if (!is_new) fail(ErrorKind::unsupported, "the function '{}' calls itself, which is not supported", name);
  require_depth(depth, name);
  Body body = with_context(fmt::format("function '{}'", name),
                           [&] { return function_body(file_, file_.functions.at(name)); });
  entry.extent = survey(body, depth);
  entry.body = std::move(body);
  return entry.extent;
}

std::map<std::string, int> Library::unsupported_ops() const {
  std::map<std::string, int> counts = op_counts_;
  std::erase_if(counts, [&](const auto& entry) {
    return find_converter(entry.first) != nullptr || is_custom(entry.first);
  });
  return counts;
}

bool Library::has_frames() const {
  const auto is_used = [&](const std::string& op) {
    return op_counts_.contains(op) || op_counts_.contains("Ref" + op);
  };
  return is_used("Switch") || is_used("Merge") || is_used("Enter") || is_used("Exit");
}

bool Library::has_updates() const {
  return std::ranges::any_of(op_counts_, [](const auto& entry) {
    const Converter* converter = find_converter(entry.first);
    return converter != nullptr && converter->variable_use == VariableUse::updates;
  });
}

}  // namespace graphmill::tensorflow
