// Makes a failing trial small.
#pragma once

#include "random/check.h"

namespace graphmill::random_graphs {

// No single edit makes the result smaller and keeps its kind of fault. Subgraphs stay whole.
Trial shrink(const Trial& trial, const PipelineOptions& options);
// As a case for tests/ops or tests/passes.
std::string print_case(const Trial& trial, std::string_view name);

}  // namespace graphmill::random_graphs
