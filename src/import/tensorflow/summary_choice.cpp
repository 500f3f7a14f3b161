#include "import/tensorflow/summary_choice.h"

#include <algorithm>

#include "base/error.h"
#include "import/tensorflow/inputs.h"
#include "import/tensorflow/library.h"

namespace graphmill::tensorflow {
namespace {

bool is_summary(const FileNode& node) {
  constexpr std::string_view ops[] = {"ScalarSummary",         "HistogramSummary",  "ImageSummary",
                                      "AudioSummary",          "AudioSummaryV2",    "TensorSummary",
                                      "TensorSummaryV2",       "WriteSummary",      "WriteScalarSummary",
                                      "WriteHistogramSummary", "WriteImageSummary", "WriteAudioSummary"};
  return std::ranges::count(ops, node.op) > 0;
}

// Empty if the node, with the functions that it calls, may run beside a step.
std::string objection_to(const GraphFile& file, const FileNode& node, const CustomOps* custom_ops) {
  const Library library(file, {.steps = {{.node = &node}}}, custom_ops);
  for (const auto& [op, count] : library.op_counts()) {
    if (op.starts_with("IteratorGetNext")) return fmt::format("reads from the iterator at '{}'", node.name);
    if (library.is_custom(op)) continue;
    if (find_converter(op) == nullptr) return fmt::format("needs the unsupported op {}", op);
    if (changes_state(op)) return fmt::format("needs the update '{}'", node.name);
  }
  return {};
}

// Gives each step the objection of one that it depends on. Back edges count too.
void spread(const Body& body, std::vector<std::string>& objections) {
  std::unordered_map<const FileNode*, int> positions;
  for (int index = 0; const Step& step : body.steps) positions[step.node] = index++;
  std::vector<std::vector<int>> followers(body.steps.size());
  std::vector<int> waiting;
  for (int index = 0; index < std::ssize(body.steps); ++index) {
    const Step& step = body.steps[index];
    for (const Source& input : step.inputs) {
      if (input.step) followers[*input.step].push_back(index);
    }
    for (const int control : step.controls) followers[control].push_back(index);
    if (step.back_edge != nullptr) followers[positions.at(step.back_edge)].push_back(index);
    if (!objections[index].empty()) waiting.push_back(index);
  }
  while (!waiting.empty()) {
    const int index = waiting.back();
    waiting.pop_back();
    for (const int follower : followers[index]) {
      if (!objections[follower].empty()) continue;
      objections[follower] = objections[index];
      waiting.push_back(follower);
    }
  }
}

}  // namespace

std::vector<std::string> select_summaries(const GraphFile& file, ResolvedRequest& resolved) {
  const Cut step(file, resolved.selection, resolved.request);
  std::set<const FileNode*> needed;
  for (const Step& part : step.body().steps) needed.insert(part.node);
  Selection candidates;
  for (const FileNode& node : file.nodes) {
    if (is_summary(node) && !needed.contains(&node)) candidates.targets.push_back(node.name);
  }
  std::vector<TensorName> cuts = step.tensors();
  const Body body = select_body(step.nodes(), candidates, cuts);
  std::vector<bool> is_at_hand(cuts.size());
  for (const Input& input : step.inputs()) is_at_hand[input.argument] = true;

  std::vector<std::string> objections;
  for (const Step& part : body.steps) {
    std::string& objection = objections.emplace_back(
        needed.contains(part.node) ? "" : objection_to(file, *part.node, resolved.request.custom_ops.get()));
    for (const Source& input : part.inputs) {
      if (!input.step && !is_at_hand[input.port])
        objection = fmt::format("needs a value for '{}'", cuts[input.port].node);
    }
  }
  spread(body, objections);

  std::vector<std::string> left_out;
  for (const int target : body.targets) {
    const std::string& name = body.steps[target].node->name;
    if (objections[target].empty()) {
      resolved.selection.targets.push_back(name);
    } else {
      left_out.push_back(fmt::format("'{}' {}", name, objections[target]));
    }
  }
  return left_out;
}

void refuse_fetched_summaries(const GraphFile& file, const ResolvedRequest& resolved) {
  if (std::ranges::none_of(file.nodes, is_summary)) return;
  const Cut cut(file, resolved.selection, resolved.request);
  std::vector<bool> holds_summary;
  const auto is_tainted = [&](const Source& source) { return source.step && holds_summary[*source.step]; };
  for (const Step& step : cut.body().steps)
    holds_summary.push_back(is_summary(*step.node) || std::ranges::any_of(step.inputs, is_tainted));
  for (size_t index = 0; index < cut.body().results.size(); ++index) {
    if (!is_tainted(cut.body().results[index])) continue;
    fail(ErrorKind::unsupported,
         "'{}' is a serialised summary, which cannot be fetched; `train --logdir` writes summaries",
         resolved.selection.outputs[index].name);
  }
}

}  // namespace graphmill::tensorflow
