#include "import/onnx/selection.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "base/error.h"

namespace graphmill::onnx {
namespace {

using Definitions = decltype(Selection::definitions);

constexpr size_t max_suggestions = 3;
constexpr size_t max_listed_names = 12;

Definitions index_definitions(const FileGraph& model) {
  Definitions definitions;
  definitions.reserve(model.weights.size() + model.inputs.size() + model.nodes.size());
  for (const auto& [name, weight] : model.weights) {
    Definition& definition = definitions[name];
    definition.is_ambiguous = definition.weight != nullptr;
    definition.weight = &weight;
  }
  for (const Declaration& input : model.inputs) {
    Definition& definition = definitions[input.name];
    definition.is_ambiguous |= definition.is_input;
    definition.is_input = true;
    definition.declaration = &input;
  }
  for (const FileNode& node : model.nodes) {
    for (const std::string& output : node.outputs) {
      const auto [entry, is_new] = definitions.try_emplace(output);
      entry->second.is_ambiguous |= !is_new;
      entry->second.producer = &node;
    }
  }
  definitions.erase("");
  for (const auto* declarations : {&model.outputs, &model.inner_tensors}) {
    for (const Declaration& declaration : *declarations) {
      const auto entry = definitions.find(declaration.name);
      if (entry != definitions.end() && entry->second.declaration == nullptr) {
        entry->second.declaration = &declaration;
      }
    }
  }
  return definitions;
}

size_t edit_distance(std::string_view first, std::string_view second) {
  std::vector<size_t> row(second.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : first) {
    size_t diagonal = row[0]++;
    for (size_t column = 1; column < row.size(); ++column) {
      const size_t replacing = diagonal + (letter == second[column - 1] ? 0 : 1);
      diagonal = std::exchange(row[column], std::min({replacing, row[column] + 1, row[column - 1] + 1}));
    }
  }
  return row.back();
}

std::vector<std::string> nearest_names(const Definitions& definitions, const std::string& name) {
  size_t best = (name.size() + 1) / 3;
  std::vector<std::string> nearest;
  for (const auto& [candidate, definition] : definitions) {
    const size_t distance = edit_distance(name, candidate);
    if (distance < best) nearest.clear();
    if (distance <= best) nearest.emplace_back(candidate);
    best = std::min(best, distance);
  }
  std::ranges::sort(nearest);
  nearest.resize(std::min(nearest.size(), max_suggestions));
  return nearest;
}

std::string quoted(const std::vector<std::string>& names, std::string_view separator) {
  std::string text;
  for (size_t index = 0; index < std::min(names.size(), max_listed_names); ++index) {
    text += fmt::format("{}'{}'", index > 0 ? separator : "", names[index]);
  }
  if (names.size() > max_listed_names) text += fmt::format(" and {} more", names.size() - max_listed_names);
  return names.empty() ? "none" : text;
}

class Selector {
 public:
  explicit Selector(const FileGraph& model) : model_(model), result_{index_definitions(model)} {}

  Selection select(const ImportRequest& request) && {
    for (const auto& [name, type] : request.feeds) {
      const std::string tensor = resolve(name, "feed", model_.inputs, "inputs");
      const auto [entry, is_new] = inputs_.try_emplace(tensor, Port{name, tensor, type});
      if (!is_new) fail(ErrorKind::bad_input, "'{}' is fed twice, also as '{}'", name, entry->second.name);
    }
    choose_outputs(request.fetches);
    for (const Port& output : result_.outputs) visit(output.tensor);
    if (request.feeds.empty() && request.fetches.empty()) keep_unused_inputs();
    for (const auto& [name, shape] : request.shapes) fix_shape(name, shape);
    for (const Declaration& input : model_.inputs) {
      if (auto entry = inputs_.extract(input.name)) result_.inputs.push_back(std::move(entry.mapped()));
    }
    for (auto& [tensor, port] : inputs_) result_.inputs.push_back(std::move(port));
    return std::move(result_);
  }

  Selection select_subgraph() && {
    is_subgraph_ = true;
    for (const Declaration& output : model_.outputs) {
      if (output.name.empty()) fail(ErrorKind::bad_model, "an output of its graph has no name");
      result_.outputs.push_back({output.name, output.name});
      if (is_defined(output.name)) visit(output.name);
    }
    return std::move(result_);
  }

 private:
  struct Visit {
    const FileNode* node;
    std::vector<std::string> reads;
    size_t next_read = 0;
  };

  bool is_defined(const std::string& tensor) const { return result_.definitions.contains(tensor); }

  // `usual` are the tensors that the user most likely meant, and `usual_title` is what to call them.
  std::string resolve(const std::string& name, std::string_view verb, const std::vector<Declaration>& usual,
                      std::string_view usual_title) const {
    if (is_defined(name)) return name;
    std::string other = name.ends_with(":0") ? name.substr(0, name.size() - 2) : name + ":0";
    if (is_defined(other)) return other;
    const std::vector<std::string> nearest = nearest_names(result_.definitions, name);
    std::vector<std::string> listed;
    for (const Declaration& declaration : usual) {
      const std::string& tensor = declaration.name;
      if (is_defined(tensor) && result_.definitions.at(tensor).weight == nullptr) listed.push_back(tensor);
    }
    fail(ErrorKind::bad_input, "cannot {} '{}': the model has no such tensor{}. Its {}: {}", verb, name,
         nearest.empty() ? "" : fmt::format(" (did you mean {}?)", quoted(nearest, " or ")), usual_title,
         quoted(listed, ", "));
  }

  void choose_outputs(const std::vector<std::string>& fetches) {
    absl::flat_hash_set<std::string> names;
    const auto add = [&](const std::string& name, const std::string& tensor) {
      if (names.insert(name).second) result_.outputs.push_back({name, tensor});
    };
    for (const std::string& name : fetches) add(name, resolve(name, "fetch", model_.outputs, "outputs"));
    if (!fetches.empty()) return;
    if (model_.outputs.empty()) fail(ErrorKind::bad_model, "declares no outputs; name the tensors to fetch");
    for (const Declaration& output : model_.outputs) {
      if (!is_defined(output.name))
        fail(ErrorKind::bad_model, "nothing defines the output '{}'", output.name);
      add(output.name, output.name);
    }
  }

  // Callers of the whole model feed all that it declares.
  void keep_unused_inputs() {
    for (const Declaration& input : model_.inputs) {
      if (input.element && is_defined(input.name) && result_.definitions.at(input.name).weight == nullptr)
        need(input.name);
    }
  }

  void fix_shape(const std::string& name, const Dims& shape) {
    const std::string tensor = resolve(name, "set the shape of", model_.inputs, "inputs");
    const Definition& definition = result_.definitions.at(tensor);
    if (const auto entry = inputs_.find(tensor); entry != inputs_.end()) {
      entry->second.fixed_shape = shape;
    } else if (!definition.is_input || definition.weight != nullptr) {
      fail(ErrorKind::bad_input, "cannot set the shape of '{}': it is neither an input nor fed", name);
    }
  }

  // Depth first, on a stack of our own, since a graph may be very deep.
  void visit(const std::string& fetched) {
    need(fetched);
    while (!stack_.empty()) {
      const FileNode& node = *stack_.back().node;
      if (stack_.back().next_read < stack_.back().reads.size()) {
        const std::string input = stack_.back().reads[stack_.back().next_read++];
        if (is_subgraph_ && !is_defined(input)) continue;
        if (!is_defined(input)) {
          fail(ErrorKind::bad_model, "{}: nothing defines its input '{}'", describe(node), input);
        }
        need(input);
      } else {
        is_finished_[&node] = true;
        result_.nodes.push_back(&node);
        stack_.pop_back();
      }
    }
  }

  bool is_on_stack(const FileNode* node) const {
    const auto entry = is_finished_.find(node);
    return entry != is_finished_.end() && !entry->second;
  }

  void need(const std::string& tensor) {
    if (inputs_.contains(tensor)) return;
    const auto& [name, definition] = *result_.definitions.find(tensor);
    if (definition.is_ambiguous)
      fail(ErrorKind::bad_model, "the tensor '{}' is defined more than once", tensor);
    if (definition.is_input && definition.weight == nullptr) {
      inputs_.emplace(tensor, Port{tensor, tensor});
      return;
    }
    const bool is_new = result_.needed_tensors.insert(name).second;
    if (definition.weight != nullptr) {
      if (is_new) result_.weights.push_back(tensor);
    } else if (is_on_stack(definition.producer)) {
      fail(ErrorKind::bad_model, "the graph has a cycle: {} depends on its own output '{}'",
           describe(*definition.producer), tensor);
    } else if (is_finished_.try_emplace(definition.producer, false).second) {
      stack_.push_back({definition.producer, names_read_by(*definition.producer)});
    }
  }

  const FileGraph& model_;
  bool is_subgraph_ = false;
  Selection result_;
  // By the model's names.
  std::map<std::string, Port> inputs_;
  std::vector<Visit> stack_;
  // Holds the nodes met so far.
  absl::flat_hash_map<const FileNode*, bool> is_finished_;
};

}  // namespace

Selection select(const ModelFile& model, const ImportRequest& request) {
  return Selector(model).select(request);
}

Selection select_subgraph(const FileGraph& graph) {
  return Selector(graph).select_subgraph();
}

std::vector<std::string> names_captured_by(const FileNode& node) {
  std::set<std::string> names;
  for (const FileGraph* graph : graphs_of(node)) {
    const Definitions own = index_definitions(*graph);
    const auto read = [&](const std::string& name) {
      if (!name.empty() && !own.contains(name)) names.insert(name);
    };
    for (const FileNode& inner : graph->nodes) std::ranges::for_each(names_read_by(inner), read);
    for (const Declaration& output : graph->outputs) read(output.name);
  }
  return {names.begin(), names.end()};
}

std::vector<std::string> names_read_by(const FileNode& node) {
  std::vector<std::string> names = node.inputs;
  std::erase(names, "");
  std::ranges::move(names_captured_by(node), std::back_inserter(names));
  return names;
}

std::string describe(const FileNode& node) {
  return fmt::format("node '{}' ({})", node.name, node.op);
}

}  // namespace graphmill::onnx
