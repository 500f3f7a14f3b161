// The engine for ops that talk to other ranks. It loads the MPI plug-in only when one of them runs.
#pragma once

#include "engines/engine.h"

namespace graphmill {

constexpr std::string_view collective_engine_name = "collective";

std::unique_ptr<Engine> make_collective_engine();

}  // namespace graphmill
