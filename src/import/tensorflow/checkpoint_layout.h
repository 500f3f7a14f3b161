// Which key of a checkpoint belongs to which variable or table, and moving their values either way.
#pragma once

#include "io/checkpoint_writer.h"
#include "ir/graph.h"
#include "ops/state/table.h"

namespace graphmill::tensorflow {

struct SavedTensor {
  std::string key;
  // For a partition, the whole shape and then the part, as in "8 4 0,2:-". Otherwise empty.
  std::string shape_and_slice;
};

// Further keys of variables, which are written but not read. Each has the name of its variable, or several
// names where the model does not tell which it is.
using SecondKeys = std::map<std::string, std::vector<std::string>>;

struct CheckpointLayout {
  struct VariableEntry {
    // Unset where only ops that do not tell it name the variable.
    std::optional<TensorType> type;
    SavedTensor saved;
    // Where no one saver is the model's own: a key that is looked for first. Otherwise empty.
    std::string plain_key;
  };

  struct TableEntry {
    TableAttributes table;
    std::string key_of_keys;
    std::string key_of_values;
    // Whether a checkpoint without it is an error.
    bool is_required = false;
  };

  // Adds the variable under its own name if it is new, and gives it the type if it has none.
  const VariableEntry& declare(const std::string& name, const std::optional<TensorType>& type);
  // Adds the variables and mutable tables of the graph that are new, under their own names.
  void add(const Graph& graph);
  // Adds what is new. Fails if a variable has two types.
  void add(const CheckpointLayout& other);

  // Fails if the graph changes a variable whose second key is not known, since no checkpoint could hold it.
  void require_keys_for(const Graph& graph) const;

  // By their names in the State.
  std::map<std::string, VariableEntry> variables;
  std::map<std::string, TableEntry> tables;
  SecondKeys second_keys;
};

// The caller of these holds the state's turn.

// Sets all that the checkpoint holds, or nothing on an error. Returns the variables that it lacks.
std::vector<std::string> restore(Checkpoint& checkpoint, const CheckpointLayout& layout, State& state);
// Adds the layout's tables, and its variables that have a value.
void save(const CheckpointLayout& layout, State& state, CheckpointWriter& writer);
// Follows `save`, and adds the rest of the checkpoint that the state started from. No outdated value of a
// variable is left where TensorFlow or `restore` would take it.
void carry_over(Checkpoint& origin, const CheckpointLayout& layout, State& state, CheckpointWriter& writer);

}  // namespace graphmill::tensorflow
