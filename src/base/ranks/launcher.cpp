#include "base/ranks/launcher.h"

#include <charconv>
#include <cstdlib>
#include <cstring>
#include <initializer_list>

namespace graphmill {
namespace {

// From the first of the variables that holds a positive number.
std::optional<int> count_in(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const char* text = std::getenv(name);
    int count = 0;
    if (text != nullptr) std::from_chars(text, text + std::strlen(text), count);
    if (count > 0) return count;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Launch> find_launch() {
  const Launch launch{count_in({"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}),
                      count_in({"OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"}).value_or(1)};
  const bool has_others = launch.ranks ? *launch.ranks > 1 : std::getenv("PMIX_RANK") != nullptr;
  return has_others ? std::optional(launch) : std::nullopt;
}

}  // namespace graphmill
