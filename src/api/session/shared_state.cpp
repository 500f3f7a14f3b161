// The progress beside a checkpoint has the arrays `steps`, `seed`, `mark/NAME`, `counter/NAME` and
// `iterator/NAME/0`, `iterator/NAME/1` and so on.
#include "api/session/shared_state.h"

#include <absl/strings/str_split.h>

#include <algorithm>

#include "base/error_context.h"
#include "base/names.h"
#include "ops/data/iterator.h"
#include "ops/state/random.h"
#include "ops/state/random_seed.h"
#include "ops/state/variables.h"

namespace graphmill {
namespace {

Tensor number(int64_t value) {
  return Tensor::from_integers(ElementType::int64, {}, {value});
}

NamedTensors progress_of(State& state) {
  const SessionRecord& record = record_of(state);
  NamedTensors progress = {{"steps", number(record.steps)},
                           {"seed", number(static_cast<int64_t>(seed_of(state).value()))}};
  for (const auto& [name, value] : record.marks) progress.emplace_back("mark/" + name, number(value));
  for (const auto& [name, counter] : state.all<RandomCounter>())
    progress.emplace_back("counter/" + name, number(static_cast<int64_t>(counter->value)));
  for (const auto& [name, iterator] : state.all<Iterator>()) {
    if (!iterator->is_initialised()) continue;
    for (int index = 0; Tensor & part : iterator->save_position())
      progress.emplace_back(fmt::format("iterator/{}/{}", name, index++), std::move(part));
  }
  return progress;
}

// Version 1 has none, and drew as the seed 0 does.
void adopt_seed(State& state, const NamedTensors& progress) {
  const Tensor* seed = find_named(progress, "seed");
  if (seed != nullptr && (seed->type != ElementType::int64 || seed->size() != 1))
    fail(ErrorKind::bad_model, "the seed in its progress is damaged");
  seed_of(state).adopt(seed != nullptr ? seed->integer_at(0) : 0);
}

void restore_progress(State& state, const NamedTensors& progress) {
  SessionRecord& record = record_of(state);
  std::map<std::string, std::vector<Tensor>> positions;
  record.marks.clear();
  adopt_seed(state, progress);
  for (const auto& [name, counter] : state.all<RandomCounter>()) counter->value = 0;
  for (const auto& [key, value] : progress) {
    const auto [kind, name] =
        std::pair<std::string, std::string>(absl::StrSplit(key, absl::MaxSplits('/', 1)));
    const bool is_number = value.type == ElementType::int64 && value.size() == 1;
    if (kind == "steps" && is_number) {
      record.steps = value.integer_at(0);
    } else if (kind == "mark" && is_number) {
      record.marks[name] = value.integer_at(0);
    } else if (kind == "counter" && is_number) {
      state.named<RandomCounter>(name).value = value.integer_at(0);
    } else if (kind == "iterator") {
      positions[name.substr(0, name.rfind('/'))].push_back(value);
    } else if (kind != "seed") {
      fail(ErrorKind::bad_model, "its progress has the unknown entry '{}'", key);
    }
  }
  for (const auto& [name, position] : positions) {
    with_context(fmt::format("iterator '{}'", name),
                 [&] { state.named<Iterator>(name).restore_position(position); });
  }
}

std::vector<std::string> restore_variables(Checkpoint& checkpoint, const tensorflow::CheckpointLayout& layout,
                                           State& state) {
  std::vector<std::string> missing = restore(checkpoint, layout, state);
  for (const auto& [name, entry] : layout.variables) {
    if (!std::ranges::binary_search(missing, name)) record_of(state).guard.restart(name);
  }
  if (!layout.tables.empty()) record_of(state).guard.restart_tables();
  return missing;
}

void keep_as_origin(Checkpoint checkpoint, State& state) {
  checkpoint.keep_unread();
  record_of(state).origin = std::move(checkpoint);
}

}  // namespace

void declare_variables(State& state, const tensorflow::CheckpointLayout& layout) {
  const std::lock_guard turn(state.turn);
  record_of(state).layout.add(layout);
}

void adopt_variables(State& state, const Graph& graph) {
  tensorflow::CheckpointLayout layout;
  layout.add(graph);
  NamedTensors values;
  std::vector<TableContents> tables;
  if (graph.state) {
    const std::lock_guard turn(graph.state->turn);
    if (graph.state.get() != &state) tables = export_tables(*graph.state);
    for (const auto& [name, variable] : graph.state->all<Variable>()) {
      if (!variable->value) continue;
      // The two states share the elements from now on.
      variable->is_writable = false;
      const Tensor& value = values.emplace_back(name, *variable->value).second;
      layout.declare(name, TensorType{value.type, dims_of(value.shape)});
    }
  }
  declare_variables(state, layout);
  const std::lock_guard turn(state.turn);
  for (const TableContents& table : tables) add_table(state, table);
  for (auto& [name, value] : values) {
    auto& variable = state.named<Variable>(name);
    if (!variable.value) variable = {std::move(value)};
  }
}

std::vector<std::string> restore_values(State& state, const tensorflow::CheckpointLayout& layout,
                                        const std::string& prefix, const CheckpointUse& use) {
  const std::lock_guard turn(state.turn);
  return with_context("checkpoint " + prefix, [&] {
    Checkpoint checkpoint(prefix, use.is_mapped);
    std::vector<std::string> missing = restore_variables(checkpoint, layout, state);
    if (use.is_start && missing.size() < layout.variables.size())
      record_of(state).own_checkpoints.set(prefix, checkpoint.index());
    if (use.is_origin && !record_of(state).origin) keep_as_origin(std::move(checkpoint), state);
    return missing;
  });
}

void restore_seed(State& state, const std::string& prefix) {
  const std::lock_guard turn(state.turn);
  with_context("checkpoint " + prefix, [&] {
    Checkpoint checkpoint(prefix);
    if (const std::optional<NamedTensors> progress = read_progress(checkpoint)) adopt_seed(state, *progress);
  });
}

std::vector<std::string> restore_state(State& state, const tensorflow::CheckpointLayout& layout,
                                       const std::string& prefix) {
  const std::lock_guard turn(state.turn);
  return with_context("checkpoint " + prefix, [&] {
    SessionRecord& record = record_of(state);
    Checkpoint checkpoint(prefix);
    const std::optional<NamedTensors> progress = read_progress(checkpoint);
    std::vector<std::string> missing = restore_variables(checkpoint, layout, state);
    if (!missing.empty() && missing.size() == layout.variables.size() && layout.tables.empty()) {
      fail(ErrorKind::bad_input, "it has none of the variables, such as '{}'; it may be another model's",
           missing.front());
    }
    if (progress) restore_progress(state, *progress);
    record.own_checkpoints.set(prefix, checkpoint.index());
    keep_as_origin(std::move(checkpoint), state);
    return missing;
  });
}

void save_state(State& state, const CheckpointLock& lock, bool overwrites) {
  const std::string& prefix = lock.prefix();
  with_context("checkpoint " + prefix, [&] {
    CheckpointWriter writer;
    std::unique_lock turn(state.turn);
    SessionRecord& record = record_of(state);
    if (!overwrites && !record.own_checkpoints.may_replace(prefix)) {
      fail(
          ErrorKind::bad_input,
          "it holds work that this session has neither saved nor restored; save to another prefix, or ask to "
          "overwrite it");
    }
    record.guard.check(state);
    save(record.layout, state, writer);
    if (record.origin) carry_over(*record.origin, record.layout, state, writer);
    NamedTensors progress = progress_of(state);
    record.own_checkpoints.add(prefix, writer.index());
    turn.unlock();
    writer.write(lock, std::move(progress));
    turn.lock();
    record.own_checkpoints.set(prefix, writer.index());
  });
}

}  // namespace graphmill
