// What mpirun, mpiexec or srun tell a process through its environment. Reading it needs no MPI.
#pragma once

#include <optional>

namespace graphmill {

struct Launch {
  // Unset where the launcher does not say.
  std::optional<int> ranks;
  int ranks_on_this_machine = 1;
};

// Unset for a process that is on its own.
std::optional<Launch> find_launch();

}  // namespace graphmill
