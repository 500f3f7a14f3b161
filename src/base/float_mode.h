// The state of a thread's floating-point unit: rounding, the handling of subnormal numbers, traps and flags.
#pragma once

#include <cstdint>

namespace graphmill {

// Puts the thread into a mode while it lives, and then restores all that it found, the flags too. The tasks
// of a parallel loop run in the mode of the thread that started the loop.
class FloatModeScope {
 public:
  // The processor's control bits.
  enum class Mode : std::uint32_t {};

  static Mode current();

  explicit FloatModeScope(Mode mode);
  FloatModeScope(const FloatModeScope&) = delete;
  FloatModeScope& operator=(const FloatModeScope&) = delete;
  ~FloatModeScope();

 private:
  std::uint64_t saved_;
};

// IEEE 754's default: rounding to nearest, exact subnormals and no traps. Loads and runs are in this mode,
// whatever their caller's is.
class ExactSubnormals : public FloatModeScope {
 public:
  ExactSubnormals();
};

// The same, except that subnormal operands and results count as zero. They take some processors a hundred
// times as long as other numbers.
class FlushedSubnormals : public FloatModeScope {
 public:
  FlushedSubnormals();
};

}  // namespace graphmill
