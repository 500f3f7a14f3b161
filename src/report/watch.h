// Lets code see the values of the user's model while it runs. Each goes through a node with effects, which no
// pass can remove or see through, so it keeps its name and its layout, in loops and on the interpreter too.
#pragma once

#include <absl/functional/function_ref.h>

#include <functional>
#include <stdexcept>

#include "ir/graph.h"

namespace graphmill {

struct WatchedValue {
  enum class Role : std::uint8_t {
    feed,      // Also an element of a dataset.
    constant,  // Is not watched while running, so the look is called at once.
    variable,
    handed_on,  // The result of a branch or loop, or an element of a sequence.
    computed,
  };

  std::string name;
  ElementType element = ElementType::float32;
  Role role = Role::computed;
  // The user's node, and both together as errors name them.
  std::string node;
  std::string description;
};

// Gets a copy of the value, which goes on with any changes, and the floats that its node read. Streams may
// call it side by side.
using Look = std::function<void(const TensorView& value, std::span<const TensorView* const> operands)>;

// Ends a run from within a look. It is no Error, to which the run would add the watching node's name.
struct WatchStop : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// For a graph as it was imported. `choose` is asked about each named value, and may give an empty look.
void watch_values(Graph& graph, absl::FunctionRef<Look(const WatchedValue& value)> choose);

}  // namespace graphmill
