// A block of sums held in registers, and its way to memory through bias, addend and activation.
#if defined(GRAPHMILL_MATRIX_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRAPHMILL_MATRIX_TILE_INL_H
#undef GRAPHMILL_MATRIX_TILE_INL_H
#else
#define GRAPHMILL_MATRIX_TILE_INL_H
#endif

#include <hwy/highway.h>

#include "engines/vector/math-inl.h"
#include "engines/vector/matrix/destination.h"

// An array of vectors stays in registers only if every loop over it is unrolled.
#define GRAPHMILL_UNROLL _Pragma("GCC unroll 32")

HWY_BEFORE_NAMESPACE();
namespace graphmill::vector::HWY_NAMESPACE {

constexpr int vector_registers = HWY_ARCH_ARM_A64 || lanes == 16 ? 32 : 16;
constexpr int64_t line_floats = 16;

template <int Rows, int Vectors>
using Tile = Vector[Rows][Vectors];

// Without this GCC loads the value again for every multiplication that uses it.
HWY_INLINE void keep_in_register([[maybe_unused]] Vector& vector) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  asm("" : "+v"(vector.raw));
#endif
}

template <int Rows, int Vectors>
HWY_INLINE void prefetch_tile(const float* values, int64_t stride) {
  GRAPHMILL_UNROLL for (int row = 0; row < Rows; ++row) {
    GRAPHMILL_UNROLL for (int column = 0; column < Vectors * lanes; column += line_floats) {
      __builtin_prefetch(values + row * stride + column);
    }
  }
}

// Here and below, `last_lanes` is how much of each row's last vector is in use.
template <int Rows, int Vectors>
HWY_INLINE void start_tile(const float* bias, int64_t last_lanes, Tile<Rows, Vectors>& sums) {
  GRAPHMILL_UNROLL for (int vector = 0; vector < Vectors; ++vector) {
    const int64_t count = vector + 1 < Vectors ? lanes : last_lanes;
    const Vector start =
        bias != nullptr ? load_up_to(Floats(), bias + vector * lanes, count) : hn::Zero(Floats());
    GRAPHMILL_UNROLL for (int row = 0; row < Rows; ++row) sums[row][vector] = start;
  }
}

// Clipping is the one activation that is cheap enough to need no pass of its own; see activate_stored.
template <int Rows, int Vectors>
HWY_INLINE void finish_tile(Tile<Rows, Vectors>& sums, int64_t last_lanes, const Destination& destination) {
  const Floats d;
  if (destination.addend != nullptr) {
    GRAPHMILL_UNROLL for (int row = 0; row < Rows; ++row) {
      const float* addend = destination.addend + row * destination.stride;
      GRAPHMILL_UNROLL for (int vector = 0; vector < Vectors; ++vector) {
        const int64_t count = vector + 1 < Vectors ? lanes : last_lanes;
        sums[row][vector] = hn::Add(sums[row][vector], load_up_to(d, addend + vector * lanes, count));
      }
    }
  }
  if (destination.activation.kind == ActivationKind::clip) {
    GRAPHMILL_UNROLL for (int row = 0; row < Rows; ++row) {
      GRAPHMILL_UNROLL for (int vector = 0; vector < Vectors; ++vector) {
        sums[row][vector] =
            clip(d, sums[row][vector], destination.activation.alpha, destination.activation.beta);
      }
    }
  }
  GRAPHMILL_UNROLL for (int row = 0; row < Rows; ++row) {
    float* output = destination.output + row * destination.stride;
    GRAPHMILL_UNROLL for (int vector = 0; vector < Vectors; ++vector) {
      store_up_to(sums[row][vector], d, output + vector * lanes, vector + 1 < Vectors ? lanes : last_lanes);
    }
  }
}

// Applies the activations that finish_tile leaves out, while its results are still in cache. Their
// constants would not fit in the registers beside a tile, and each tile shape would need its own copy.
inline void activate_stored(const Destination& destination, int64_t rows, int64_t columns) {
  const Activation activation = destination.activation;
  if (activation.kind == ActivationKind::none || activation.kind == ActivationKind::clip) return;
  for (int64_t row = 0; row < rows; ++row) {
    float* values = destination.output + row * destination.stride;
    activate_floats(values, values, columns, activation);
  }
}

}  // namespace graphmill::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
