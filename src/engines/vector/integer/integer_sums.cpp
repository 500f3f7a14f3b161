#include "engines/vector/integer/integer_sums.h"

#include <array>
#include <cstring>
#include <utility>

#include "engines/vector/amx.h"
#include "engines/vector/matrix/panel_matmul.h"
#include "engines/vector/matrix/tasks.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/vector/integer/integer_sums.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "engines/vector/integer/quantised-inl.h"
#include "engines/vector/matrix/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphmill::vector::HWY_NAMESPACE {
namespace {

constexpr int panel_vectors = vector_registers / 8;
constexpr bool multiplies_pairs = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3;

// Adds the products of the Values in each word. Highway 1.0.3 has no such op. Assembly also keeps GCC from
// copying the sums between registers, and needs no target of its own for VNNI.
template <int Values>
HWY_INLINE void add_products(IntegerVector inputs, IntegerVector weights, IntegerVector& sums) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  if constexpr (Values == 4) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(inputs.raw), "v"(weights.raw));
  } else {
    IntegerVector products;
    asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
        : "+v"(sums.raw), "=&v"(products.raw)
        : "v"(inputs.raw), "v"(weights.raw));
  }
#else
  sums = hn::Add(sums, hn::Mul(inputs, weights));
#endif
}

template <int Values, int Rows, int Vectors>
void multiply_tile(const Byte* rows, int64_t stride, int64_t words, const int32_t* panel,
                   const char* upcoming, int64_t upcoming_step, int32_t* target) {
  const Integers d;
  IntegerVector sums[Rows][Vectors];
  GRAPHMILL_UNROLL for (int row = 0; row < Rows; ++row) {
    GRAPHMILL_UNROLL for (int vector = 0; vector < Vectors; ++vector) sums[row][vector] = hn::Zero(d);
  }
  for (; words > 0; --words, rows += sizeof(int32_t), panel += Vectors * lanes, upcoming += upcoming_step) {
    IntegerVector weights[Vectors];
    GRAPHMILL_UNROLL for (int vector = 0; vector < Vectors; ++vector) {
      weights[vector] = hn::LoadU(d, panel + vector * lanes);
    }
    __builtin_prefetch(upcoming, 0, 2);
    GRAPHMILL_UNROLL for (int row = 0; row < Rows; ++row) {
      int32_t word = 0;
      std::memcpy(&word, rows + row * stride, sizeof(word));
      const IntegerVector inputs = hn::Set(d, word);
      GRAPHMILL_UNROLL for (int vector = 0; vector < Vectors; ++vector) {
        add_products<Values>(inputs, weights[vector], sums[row][vector]);
      }
    }
  }
  GRAPHMILL_UNROLL for (int row = 0; row < Rows; ++row) {
    GRAPHMILL_UNROLL for (int vector = 0; vector < Vectors; ++vector) {
      hn::Store(sums[row][vector], d, target + row * block_columns + vector * lanes);
    }
  }
}

template <int Values, int... Indices>
constexpr auto list_tile_shapes(std::integer_sequence<int, Indices...> /*indices*/) {
  return std::array{&multiply_tile<Values, Indices % tile_rows + 1, Indices / tile_rows + 1>...};
}

template <int Values>
void multiply(const WordRows& rows, const int32_t* panel, int64_t columns, const int32_t* upcoming,
              int32_t* sums) {
  static constexpr auto shapes =
      list_tile_shapes<Values>(std::make_integer_sequence<int, tile_rows * panel_vectors>());
  const int64_t vectors = divide_up(columns, lanes);
  const int64_t tiles = divide_up(rows.count, tile_rows);
  const int64_t step = vectors * lanes * int64_t{sizeof(int32_t)} / tiles;
  // Rows are spread evenly, since a last tile of one or two rows would wait on its own sums.
  const int64_t height = rows.count / tiles;
  const int64_t taller = rows.count % tiles;
  for (int64_t tile = 0, first = 0; tile < tiles; ++tile) {
    const int64_t count = tile < taller ? height + 1 : height;
    shapes[(vectors - 1) * tile_rows + count - 1](
        rows.data + first * rows.stride, rows.stride, rows.words, panel,
        reinterpret_cast<const char*>(upcoming) + tile * rows.words * step, step,
        sums + first * block_columns);
    first += count;
  }
}

#if HWY_TARGET == HWY_AVX3
// A panel has the layout of AMX's right side already. The last tile of rows or columns overlaps the one
// before.
void multiply_with_amx(const WordRows& rows, const int32_t* panel, int64_t columns, const int32_t* upcoming,
                       int32_t* sums) {
  if (rows.words % lanes != 0 || rows.count < 4) return multiply<4>(rows, panel, columns, upcoming, sums);
  const int64_t width = round_up(columns, lanes);
  const int64_t blocks = divide_up(rows.count, 2 * amx::max_rows);
  const int64_t height = divide_up(rows.count, 2 * blocks);
  const int64_t prefetches = divide_up(width, blocks * divide_up(width, 2 * lanes));
  const amx::BlockOfTiles tiles(height);
  for (int64_t block = 0; block < blocks; ++block) {
    const int64_t upper = 2 * height * block;
    const int64_t lower = std::min(upper + height, rows.count - height);
    for (int64_t column = 0; column < width; column += 2 * lanes) {
      const int64_t across = column + lanes < width ? lanes : 0;
      amx::clear_sums();
      for (int64_t word = 0; word < rows.words; word += lanes) {
        const Byte* left = rows.data + word * sizeof(int32_t);
        const int32_t* right = panel + word * width + column;
        amx::load<4>(left + upper * rows.stride, rows.stride);
        amx::load<6>(right, width * sizeof(int32_t));
        amx::add_byte_product<0, 0>();
        amx::load<7>(right + across, width * sizeof(int32_t));
        amx::add_byte_product<0, 1>();
        amx::load<5>(left + lower * rows.stride, rows.stride);
        amx::add_byte_product<1, 0>();
        amx::add_byte_product<1, 1>();
        for (int64_t line = 0; line < prefetches; ++line, upcoming += lanes)
          __builtin_prefetch(upcoming, 0, 2);
      }
      amx::store_sums(sums + upper * block_columns + column, sums + lower * block_columns + column, across,
                      block_columns);
    }
  }
}
#endif

// The compiler vectorises the blocks, since their length is fixed.
template <typename Wide>
int32_t widen(const Byte* __restrict source, int flip, int64_t count, Byte* __restrict target) {
  constexpr int64_t block = 64;
  auto* values = reinterpret_cast<Wide*>(target);
  std::uint32_t sum = 0;
  for (int64_t first = 0; first < count; first += block) {
    const Byte length = std::min(block, count - first);
    for (Byte index = 0; index < block; ++index) {
      const Byte value = (source[first + index] ^ flip) & (index < length ? 0xff : 0);
      values[first + index] = value;
      sum += value;
    }
  }
  return static_cast<int32_t>(sum);
}

template <int Vectors>
HWY_INLINE void weigh_vectors(const Byte* const* taps, int64_t tap_count, int64_t first, int64_t width,
                              int flip, const int32_t* weights, int32_t* target) {
  const Integers d;
  IntegerVector sums[Vectors];
  GRAPHMILL_UNROLL for (int vector = 0; vector < Vectors; ++vector) sums[vector] = hn::Zero(d);
  for (int64_t tap = 0; tap < tap_count; ++tap, weights += block_columns) {
    GRAPHMILL_UNROLL for (int vector = 0; vector < Vectors; ++vector) {
      // The input's high half is zero, so the weight's does not count where pairs are multiplied.
      add_products<2>(hn::Xor(load_bytes(taps[tap] + first + vector * lanes, width), hn::Set(d, flip)),
                      hn::LoadU(d, weights + vector * lanes), sums[vector]);
    }
  }
  GRAPHMILL_UNROLL for (int vector = 0; vector < Vectors; ++vector) {
    hn::Store(sums[vector], d, target + vector * lanes);
  }
}

void weigh_taps(const Byte* const* taps, int64_t tap_count, int64_t first, int64_t channels, int flip,
                const int32_t* weights, int32_t* sums) {
  int64_t done = 0;
  for (; done + 4 * lanes <= channels; done += 4 * lanes)
    weigh_vectors<4>(taps, tap_count, first + done, lanes, flip, weights + done, sums + done);
  for_each_vector(channels - done, [&](int64_t index, int64_t width) GRAPHMILL_LOOP_BODY {
    const int64_t at = done + index;
    weigh_vectors<1>(taps, tap_count, first + at, width, flip, weights + at, sums + at);
  });
}

IntegerSums integer_sums() {
  constexpr int64_t width = panel_vectors * lanes;
#if HWY_TARGET == HWY_AVX3
  if (has_amx()) return {4, lanes, width, multiply_with_amx, widen<Byte>, weigh_taps};
  if (__builtin_cpu_supports("avx512vnni")) return {4, lanes, width, multiply<4>, widen<Byte>, weigh_taps};
#endif
  constexpr int values = multiplies_pairs ? 2 : 1;
  using Wide = std::conditional_t<multiplies_pairs, std::int16_t, int32_t>;
  return {values, lanes, width, multiply<values>, widen<Wide>, weigh_taps};
}

}  // namespace
}  // namespace graphmill::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphmill::vector {

HWY_EXPORT(integer_sums);

IntegerSums best_integer_sums() {
  return HWY_DYNAMIC_DISPATCH(integer_sums)();
}

}  // namespace graphmill::vector
#endif
