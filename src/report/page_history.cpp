#include "report/page_history.h"
#include "pipeline/placement.h"

#include <fmt/core.h>

#include <algorithm>

#include "ops/control/control_flow.h"
#include "report/formatting.h"

namespace graphmill {
namespace {

using OpNames = std::multiset<std::string_view>;

// "Conv, 2 Transpose". Constants come and go with their readers, so they are named only where they are all.
std::string op_list(const OpNames& names) {
  const bool has_only_constants = names.count(ops::constant.name) == names.size();
  std::vector<std::string> parts;
  for (auto name = names.begin(); name != names.end(); name = names.upper_bound(*name)) {
    if (*name == ops::constant.name && !has_only_constants) continue;
    const size_t count = names.count(*name);
    parts.push_back(count > 1 ? fmt::format("{} {}", count, *name) : std::string(*name));
  }
  return comma_list(parts);
}

std::string exchange_of(const OpNames& removed, const OpNames& added) {
  if (added.empty()) return "removed " + op_list(removed);
  if (removed.empty()) return "added " + op_list(added);
  const std::string from = op_list(removed);
  const std::string to = op_list(added);
  return from == to ? "rewrote " + from : fmt::format("{} → {}", from, to);
}

std::string types_of(const Node& node) {
  std::vector<std::string> types(node.output_count());
  for (int index = 0; index < node.output_count(); ++index)
    types[index] = type_text(node.output(index).type());
  return comma_list(types);
}

}  // namespace

void History::begin(const Graph& root) {
  before = sketch(root, {});
}

void History::end(const Graph& root) {
  after = sketch(root, in_place_reasons_);
}

void History::add_standings(const Graph& graph, int depth, Standings& standings) {
  for (const Node* node : graph.ordered_nodes()) {
    for (const Subgraph& inner : subgraphs_of(*node)) add_standings(*inner, depth + 1, standings);
    for (const std::string& source : sources_of(*node)) {
      Standing& standing = standings[source];
      standing.ops.insert(node->op().name);
      standing.types.insert(types_of(*node));
      if (!node->engine.empty() && !node->is(ops::constant)) standing.engines.insert(node->engine);
      standing.depth = std::max(standing.depth, depth);
      standing.control_edges += node->control_inputs().size();
      standing.is_marked = standing.is_marked || node->in_place_input.has_value();
    }
  }
}

// Empty where there is none.
std::string History::difference(const Standing& was, const Standing& is) {
  if (was.ops != is.ops) return exchange_of(was.ops, is.ops);
  const std::string names = op_list(is.ops);
  if (was.depth != is.depth)
    return fmt::format("moved {} {} a subgraph", names, is.depth > was.depth ? "into" : "out of");
  if (was.types != is.types)
    return fmt::format("{} now gives {}", names, comma_list({is.types.begin(), is.types.end()}));
  if (was.control_edges != is.control_edges)
    return fmt::format("{} now has {}", names, counted(is.control_edges, "control input"));
  if (was.engines != is.engines)
    return fmt::format("placed {} on {}", names, comma_list({is.engines.begin(), is.engines.end()}));
  return was.is_marked != is.is_marked ? fmt::format("allowed {} to write over an operand", names) : "";
}

void History::note_producers(const Node& node) {
  std::vector<const Node*>& producers = producers_[&node];
  producers.clear();
  for (const Value* input : node.inputs()) {
    if (input != nullptr) producers.push_back(&input->producer());
  }
}

void History::begin_stage(const Graph& graph, const Pass& first) {
  standings_.clear();
  producers_.clear();
  open_declines_.clear();
  if (first.rewrite == nullptr) add_standings(graph, 0, standings_);
  for (const Node* node : graph.ordered_nodes()) {
    if (first.rewrite != nullptr) note_producers(*node);
    in_place_reasons_.erase(node);
  }
}

void History::end_stage(const Graph& graph, const Pass& first) {
  for (auto& [key, decline] : open_declines_) {
    if (!decline.first->is_erased()) declined_fusions.push_back(std::move(decline.second));
  }
  if (first.rewrite != nullptr) return;
  Standings now;
  add_standings(graph, 0, now);
  for (const auto& [source, was] : standings_) {
    std::string text = difference(was, now[source]);
    if (!text.empty()) changes.push_back({std::string(first.name), std::move(text), {source}});
  }
}

void History::rewrote(const Pass& pass, const Node& node, std::span<Node* const> around) {
  OpNames removed;
  OpNames added;
  PassNote note{.pass = std::string(pass.name)};
  std::set<std::string_view> named;
  const auto involve = [&](const Node& involved) {
    if (involved.is(ops::constant) && &involved != &node) return;
    for (const std::string& source : sources_of(involved)) {
      if (named.insert(source).second) note.sources.push_back(source);
    }
  };
  involve(node);
  for (std::vector<const Node*> waiting = {&node}; !waiting.empty();) {
    const Node& old = *waiting.back();
    waiting.pop_back();
    const auto known = producers_.find(&old);
    if (!old.is_erased() || known == producers_.end()) continue;
    removed.insert(old.op().name);
    involve(old);
    waiting.insert(waiting.end(), known->second.begin(), known->second.end());
    producers_.erase(known);
  }
  for (const Node* near : around) {
    if (!producers_.contains(near)) {
      added.insert(near->op().name);
      involve(*near);
    }
    note_producers(*near);
  }
  if (!removed.empty() || !added.empty()) {
    note.text = exchange_of(removed, added);
  } else if (&pass == &passes::infer_shapes) {
    note.text = fmt::format("{} now gives {}", node.op().name, types_of(node));
  } else {
    note.text = fmt::format("rewrote {}", node.op().name);
  }
  changes.push_back(std::move(note));
}

void History::declined(const Pass& pass, const Node& node, std::string_view reason) {
  if (&pass == &passes::mark_in_place) {
    in_place_reasons_[&node].emplace(reason);
    return;
  }
  const std::span<const std::string> sources = sources_of(node);
  PassNote note{std::string(pass.name),
                fmt::format("{}: {}", node.op().name, reason),
                {sources.begin(), sources.end()}};
  if (pass.rewrite != nullptr) {
    open_declines_[{node.id(), pass.name}] = {&node, std::move(note)};
  } else {
    declined_fusions.push_back(std::move(note));
  }
}

}  // namespace graphmill
