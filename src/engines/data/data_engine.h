// The engine of datasets and iterators.
#pragma once

#include "engines/engine.h"

namespace graphmill {

// It runs the ops' plain kernels, so it serves under `--reference` too.
std::unique_ptr<Engine> make_data_engine();

}  // namespace graphmill
