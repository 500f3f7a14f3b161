#include "engines/instruction_set.h"

#include <hwy/targets.h>

#include "engines/vector/amx.h"

namespace graphmill {

std::string instruction_set() {
  const int64_t usable = hwy::SupportedTargets() & HWY_TARGETS;
  // The best has the lowest bit.
  std::string name = hwy::TargetName(usable & -usable);
#if HWY_ARCH_X86
  if (__builtin_cpu_supports("avx512vnni")) name += "+VNNI";
#endif
  if (vector::has_amx()) name += "+AMX";
  return name;
}

}  // namespace graphmill
