// Builds If and While nodes from callbacks that fill their graphs.
#pragma once

#include "import/onnx/scope.h"

namespace graphmill::onnx {

using Values = std::vector<Value*>;

// Gets the subgraph's scope, and what stands there for the captured values. Returns the results.
using Branch = std::function<Values(Scope&, const Values& captured)>;

// Where the condition is known, only that branch is built. A branch that cannot be built fails when it is
// taken.
Values add_if(Scope& scope, Value* condition, const Values& captured, const Branch& if_true,
              const Branch& if_false);

// What a loop's body gets. The first two are scalars.
struct Trip {
  Value* number;
  Value* condition;
  Values variables;
  Values captured;
};

struct TripResults {
  // Null for one that stays true.
  Value* condition = nullptr;
  // The next value of each variable, then the tensors to collect.
  Values values;
};

struct Loop {
  // Either may be null.
  Value* max_trips = nullptr;
  Value* condition = nullptr;
  Values variables;
  Values captured;
  size_t collected_count = 0;
  // May be called several times, until the variables' types hold on every trip.
  std::function<TripResults(Scope&, const Trip&)> body;
};

struct LoopResults {
  Values variables;
  // A sequence each.
  Values collected;
  // Set where the number of trips is known before the loop.
  Value* trips = nullptr;
};

LoopResults add_loop(Scope& scope, Loop loop);

}  // namespace graphmill::onnx
