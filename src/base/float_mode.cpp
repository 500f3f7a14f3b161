#include "base/float_mode.h"

// Nothing here is inline, since the compiler would move arithmetic across a change of mode.
namespace graphmill {
namespace {

#if defined(__x86_64__)
// MXCSR has both the flags and the control bits.
constexpr std::uint64_t control_bits = 0xffc0;
constexpr FloatModeScope::Mode exact_mode{0x1f80};
constexpr FloatModeScope::Mode flushing_mode{0x1f80 | 0x8000 | 0x40};

std::uint64_t read_float_state() {
  return __builtin_ia32_stmxcsr();
}

void write_float_state(std::uint64_t state) {
  __builtin_ia32_ldmxcsr(static_cast<std::uint32_t>(state));
}
#elif defined(__aarch64__)
// FPCR is the lower half of a state, and FPSR the upper.
constexpr std::uint64_t control_bits = 0xffffffff;
constexpr FloatModeScope::Mode exact_mode{0};
constexpr FloatModeScope::Mode flushing_mode{1 << 24};

std::uint64_t read_float_state() {
  std::uint64_t control = 0;
  std::uint64_t flags = 0;
  asm volatile("mrs %0, fpcr\n\tmrs %1, fpsr" : "=r"(control), "=r"(flags));
  return flags << 32 | control;
}

void write_float_state(std::uint64_t state) {
  asm volatile("msr fpcr, %0\n\tmsr fpsr, %1" : : "r"(state & control_bits), "r"(state >> 32));
}
#else
#error "Graphmill runs on x86-64 and Arm64"
#endif

}  // namespace

FloatModeScope::Mode FloatModeScope::current() {
  return static_cast<Mode>(read_float_state() & control_bits);
}

FloatModeScope::FloatModeScope(Mode mode) : saved_(read_float_state()) {
  const std::uint64_t wanted = (saved_ & ~control_bits) | static_cast<std::uint64_t>(mode);
  if (wanted != saved_) write_float_state(wanted);
}

FloatModeScope::~FloatModeScope() {
  write_float_state(saved_);
}

ExactSubnormals::ExactSubnormals() : FloatModeScope(exact_mode) {}

FlushedSubnormals::FlushedSubnormals() : FloatModeScope(flushing_mode) {}

}  // namespace graphmill
