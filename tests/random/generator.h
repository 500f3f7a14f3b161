// From a seed to a graph and its feeds.
#pragma once

#include "random/templates.h"

namespace graphmill::random_graphs {

// The graph satisfies the type rules, but a run may still fail, as on an index that is out of range.
Trial generate(uint64_t seed, std::span<const Template> templates);

}  // namespace graphmill::random_graphs
