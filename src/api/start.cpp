#include "api/start.h"

#include <fmt/format.h>

#include <filesystem>

#include "api/model.h"
#include "api/session/shared_state.h"
#include "base/error_context.h"
#include "flow/state_access.h"
#include "ops/data/locating.h"
#include "ops/state/variables.h"
#include "runtime/executor.h"

namespace graphmill {
namespace {

using tensorflow::CheckpointLayout;

// Unset if the state has been through the model's own start.
std::optional<CheckpointLayout> lacking_in(State& state, CheckpointLayout layout, const ModelSource& source) {
  const std::lock_guard turn(state.turn);
  const SessionRecord& record = record_of(state);
  if (record.started_models.contains(source.path)) return std::nullopt;
  std::erase_if(layout.variables,
                [&](const auto& entry) { return state.named<Variable>(entry.first).value.has_value(); });
  std::erase_if(layout.tables, [&](const auto& entry) { return record.layout.tables.contains(entry.first); });
  return layout;
}

std::set<std::string> variables_set_by(const std::vector<ImportedModel::Initialiser>& initialisers) {
  std::set<std::string> names;
  for (const ImportedModel::Initialiser& initialiser : initialisers) {
    for (const Node* node : initialiser.graph.ordered_nodes())
      std::ranges::copy(variables_updated_by(*node), std::inserter(names, names.end()));
  }
  return names;
}

// Links could lead to somebody else's checkpoint.
void require_own(const std::string& prefix, const FileLocator& files) {
  files.locate_file(prefix + ".index");
  const int shards = with_context("checkpoint " + prefix, [&] { return Checkpoint(prefix).shard_count(); });
  std::error_code unreadable;
  for (int number = 0; number < shards; ++number) {
    if (!std::filesystem::exists(files.locate_file(shard_path(prefix, number, shards)), unreadable)) break;
  }
}

// What init nodes start afresh no longer carries on the work in any checkpoint.
void disown_checkpoints_if_reset(const std::set<std::string>& initialised, State& state) {
  const std::lock_guard turn(state.turn);
  const auto is_set = [&](const std::string& name) { return state.named<Variable>(name).value.has_value(); };
  if (std::ranges::any_of(initialised, is_set)) record_of(state).own_checkpoints = {};
}

void warn_of_missing(const ImportRequest& request, std::vector<std::string> names) {
  constexpr size_t max_named = 10;
  if (names.empty() || !request.warn) return;
  const size_t count = names.size();
  if (count > max_named) {
    names.resize(max_named);
    names.emplace_back("...");
  }
  request.warn(fmt::format("checkpoint {} lacks {} of the variables: {}", request.checkpoint, count,
                           fmt::join(names, ", ")));
}

}  // namespace

Graph start_model(ImportedModel imported, const ModelSource& source, const ImportRequest& request) {
  std::shared_ptr<State> state = request.state ? request.state : imported.graph.state;
  if (!state) state = std::make_shared<State>();
  std::shared_ptr<ReadingRights> rights = request.rights ? request.rights : imported.graph.rights;
  if (!rights) rights = std::make_shared<ReadingRights>();
  {
    const std::lock_guard turn(state->turn);
    rights->confine(source.path, request.allowed_paths, request.pins);
  }
  if (imported.graph.state && imported.graph.state != state) adopt_variables(*state, imported.graph);
  CheckpointLayout& layout = imported.layout;
  layout.add(imported.graph);
  for (const ImportedModel::Initialiser& initialiser : imported.initialisers) layout.add(initialiser.graph);
  const std::optional<CheckpointLayout> lacking = lacking_in(*state, layout, source);
  declare_variables(*state, layout);

  if (!lacking)
    std::erase_if(imported.initialisers, [](const auto& initialiser) { return initialiser.is_own; });
  const std::set<std::string> initialised = variables_set_by(imported.initialisers);
  disown_checkpoints_if_reset(initialised, *state);

  constexpr std::string_view suffix = ".index";
  std::string given = request.checkpoint;
  if (given.ends_with(suffix)) given.resize(given.size() - suffix.size());
  CheckpointUse use{.is_mapped = request.maps_weights, .is_origin = request.state != nullptr};
  if (!given.empty()) {
    // An init node may read what is restored.
    if (!request.state || !imported.initialisers.empty()) restore_values(*state, layout, given, use);
    // And it must draw what it drew for the run that saved the checkpoint.
    if (request.state && !imported.initialisers.empty()) restore_seed(*state, given);
  } else if (lacking && !imported.own_checkpoint.empty()) {
    require_own(imported.own_checkpoint, FileLocator(rights));
    use.is_start = initialised.empty() && lacking->variables.size() == layout.variables.size();
    restore_values(*state, *lacking, imported.own_checkpoint, use);
  }
  for (ImportedModel::Initialiser& initialiser : imported.initialisers) {
    with_context(initialiser.description, [&] {
      initialiser.graph.state = state;
      initialiser.graph.rights = rights;
      // It runs once, so optimising it would not pay.
      const Program program = compile(std::move(initialiser.graph), {.reference = true}).program;
      Executor(program, 1).run(*state, arrange_feeds(program, {}), {.limits = request.limits});
    });
  }
  if (request.state && !given.empty()) warn_of_missing(request, restore_state(*state, layout, given));

  const std::lock_guard turn(state->turn);
  for (const std::string& name : initialised) record_of(*state).guard.restart(name);
  if (!source.held) record_of(*state).started_models.insert(source.path);
  imported.graph.state = state;
  imported.graph.rights = rights;
  return std::move(imported.graph);
}

}  // namespace graphmill
