#include "engines/vector/amx.h"

#include <hwy/targets.h>

#ifdef __x86_64__
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace graphmill::vector {

bool has_amx() {
#ifdef __x86_64__
  static const bool is_usable = [] {
    constexpr unsigned bfloats_tiles_and_bytes = 1U << 22 | 1U << 24 | 1U << 25;
    std::array<unsigned, 4> words{};
    __get_cpuid_count(7, 0, words.data(), &words[1], &words[2], &words[3]);
    if ((words[3] & bfloats_tiles_and_bytes) != bfloats_tiles_and_bytes) return false;
    // ARCH_REQ_XCOMP_PERM and XFEATURE_XTILEDATA, which the headers of kernels before 5.16 lack.
    return syscall(SYS_arch_prctl, 0x1023, 18) == 0;
  }();
  return is_usable && (hwy::SupportedTargets() & HWY_AVX3) != 0;
#else
  return false;
#endif
}

}  // namespace graphmill::vector
