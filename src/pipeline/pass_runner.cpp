#include "pipeline/pass_runner.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <ranges>

#include "base/run_budget.h"
#include "ir/verifier.h"

namespace graphmill {
namespace {

// Holds each node at most once. Nodes to revisit go to the front, so that a change settles before the nodes
// after it are first seen.
class WorkList {
 public:
  void push_front(const std::vector<Node*>& nodes) {
    for (Node* node : std::views::reverse(nodes)) {
      if (waiting_.size() <= static_cast<size_t>(node->id())) waiting_.resize((2 * node->id()) + 1);
      if (waiting_[node->id()]) continue;
      waiting_[node->id()] = true;
      nodes_.push_front(node);
    }
  }

  Node* pop() {
    while (!nodes_.empty()) {
      Node* node = nodes_.front();
      nodes_.pop_front();
      prefetch();
      waiting_[node->id()] = false;
      if (!node->is_erased()) return node;
    }
    return nullptr;
  }

 private:
  // In a graph that is larger than the caches, each node would otherwise wait for memory several times.
  void prefetch() const {
    constexpr size_t gap = 4;
    constexpr size_t line_bytes = 64;
    if (nodes_.size() <= 2 * gap) return;
    const auto* bytes = reinterpret_cast<const char*>(nodes_[2 * gap]);
    for (size_t offset = 0; offset < sizeof(Node); offset += line_bytes) __builtin_prefetch(bytes + offset);
    const Node& sooner = *nodes_[gap];
    if (sooner.output_count() == 0) return;
    if (const std::optional<Dims>& shape = sooner.output().type().shape) __builtin_prefetch(shape->data());
    __builtin_prefetch(sooner.output().constant());
  }

  std::deque<Node*> nodes_;
  std::vector<bool> waiting_;
};

bool try_rewrite(const Pass& pass, Node& node, Rewriter& rewriter) {
  // Types stay current on all engines.
  if (!rewriter.owns(node) && &pass != &passes::infer_shapes) return false;
  try {
    return pass.rewrite(node, rewriter);
  } catch (Error& error) {
    // Better known types can expose a fault in the model. Otherwise a type rule has turned down what the
    // pass proposed, before anything was replaced, and the rewrite does not apply.
    const bool was_turned_down =
        &pass != &passes::infer_shapes && error.kind() != ErrorKind::internal && !node.is_erased();
    if (was_turned_down) return false;
    error.add_context(describe(node));
    throw;
  }
}

}  // namespace

bool PassRunner::run(Graph& graph, const Stage& stage, std::optional<std::string_view> partition) {
  if (stage.empty()) return false;
  check_run_time();
  for (const Pass* pass : stage) record(*pass, 0);
  Rewriter rewriter(graph, partition);
  rewriter.settings = &settings_;
  const Pass& first = *stage.front();
  DeclineListener listener(graph, observer_, first);
  if (observer_ != nullptr) observer_->begin_stage(graph, first);
  bool changed = false;
  if (first.rewrite != nullptr) {
    changed = run_work_list(stage, rewriter, listener);
  } else {
    const int changes = first.run != nullptr ? first.run(rewriter) : first.run_for_target(rewriter, target_);
    rewriter.finish_rewrite();
    record(first, changes);
    changed = changes > 0;
    if (changed) verify_after(graph, {first.name});
  }
  for (std::string& text : rewriter.remarks) remark(first, std::move(text));
  if (observer_ != nullptr) observer_->end_stage(graph, first);
  graph.sweep();
  return changed;
}

void PassRunner::remark(const Pass& pass, std::string text) {
  record(pass, 0);
  std::ranges::find(reports_, pass.name, &PassReport::name)->remarks.push_back(std::move(text));
}

bool PassRunner::run_work_list(const Stage& stage, Rewriter& rewriter, DeclineListener& listener) {
  WorkList work;
  std::set<std::string_view> changers;
  work.push_front(rewriter.graph().ordered_nodes());
  while (Node* node = work.pop()) {
    check_run_time();
    for (const Pass* pass : stage) {
      listener.pass = pass;
      const bool changed = try_rewrite(*pass, *node, rewriter);
      std::vector<Node*> around = rewriter.finish_rewrite();
      if (!changed) continue;
      if (!node->is_erased()) around.push_back(node);
      if (observer_ != nullptr) observer_->rewrote(*pass, *node, around);
      work.push_front(around);
      record(*pass, 1);
      changers.insert(pass->name);
      break;
    }
  }
  verify_after(rewriter.graph(), changers);
  return !changers.empty();
}

void PassRunner::record(const Pass& pass, int changes) {
  auto report = std::ranges::find(reports_, pass.name, &PassReport::name);
  if (report == reports_.end()) report = reports_.insert(report, {std::string(pass.name)});
  report->changes += changes;
}

void PassRunner::verify_after(const Graph& graph, const std::set<std::string_view>& changers) const {
  if (!verifies_ || changers.empty()) return;
  try {
    verify(graph);
  } catch (Error& error) {
    error.add_context(fmt::format("after {}", fmt::join(changers, ", ")));
    throw;
  }
}

}  // namespace graphmill
