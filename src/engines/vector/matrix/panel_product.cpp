#include "engines/vector/matrix/panel_product.h"

#include <algorithm>
#include <array>
#include <utility>

#include "engines/vector/matrix/panel_group.h"
#include "engines/vector/matrix/tasks.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/vector/matrix/panel_product.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "engines/vector/matrix/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphmill::vector::HWY_NAMESPACE {
namespace {

// The sums of a tile, one row of the panel and one broadcast value nearly fill the registers.
constexpr int panel_vectors = vector_registers / 8;

// Walks over the upcoming values by a fixed number of bytes for each row of the panel.
struct Prefetcher {
  const char* next;
  int64_t step;
};

// Unrolling this loop makes GCC spill sums where there are only sixteen registers.
template <int Rows, int Vectors>
HWY_INLINE void accumulate(const std::array<const float*, Rows>& rows, int64_t depth, const float*& panel,
                           Prefetcher& prefetcher, Tile<Rows, Vectors>& sums) {
  const Floats d;
  for (int64_t index = 0; index < depth; ++index) {
    Vector weights[Vectors];
    GRAPHMILL_UNROLL for (int vector = 0; vector < Vectors; ++vector) {
      weights[vector] = hn::LoadU(d, panel + vector * lanes);
      keep_in_register(weights[vector]);
    }
    panel += Vectors * lanes;
    // One prefetch for two cache lines of weights, so that two tiles are enough to fetch the next panel.
    __builtin_prefetch(prefetcher.next, 0, 2);
    if constexpr (Vectors * lanes > 2 * line_floats) __builtin_prefetch(prefetcher.next + 64, 0, 2);
    prefetcher.next += prefetcher.step;
    GRAPHMILL_UNROLL for (int row = 0; row < Rows; ++row) {
#if HWY_ARCH_ARM
      // Otherwise GCC loads the values of all rows first, and spills sums to make room for them.
      asm volatile("");
#endif
      const Vector value = hn::Set(d, rows[row][index]);
      GRAPHMILL_UNROLL for (int vector = 0; vector < Vectors; ++vector) {
        sums[row][vector] = hn::MulAdd(value, weights[vector], sums[row][vector]);
      }
    }
  }
}

// Multiplies `tiles` tiles of Rows rows each, from row `first` on.
template <int Rows, int Vectors>
void multiply_tiles(const LeftRows& left, int64_t first, int64_t tiles, const Panel& panel,
                    const Destination& destination, Prefetcher& shared_prefetcher) {
  Prefetcher prefetcher = shared_prefetcher;
  const int64_t last_lanes = panel.columns - (Vectors - 1) * lanes;
  for (; tiles > 0; --tiles, first += Rows) {
    const Destination target = destination.at(first, 0);
    prefetch_tile<Rows, Vectors>(target.addend != nullptr ? target.addend : target.output, target.stride);
    Tile<Rows, Vectors> sums;
    start_tile<Rows, Vectors>(target.bias, last_lanes, sums);
    const float* weights = panel.data;
    for (int64_t tap = 0; tap < left.taps; ++tap) {
      std::array<const float*, Rows> rows;
      GRAPHMILL_UNROLL for (int row = 0; row < Rows; ++row) {
        rows[row] = left.table != nullptr ? left.table[tap * left.count + first + row] + left.offset
                                          : left.data + (first + row) * left.stride + left.offset;
      }
      accumulate<Rows, Vectors>(rows, left.depth, weights, prefetcher, sums);
    }
    finish_tile<Rows, Vectors>(sums, last_lanes, target);
  }
  shared_prefetcher = prefetcher;
}

template <int... Indices>
constexpr auto list_tile_shapes(std::integer_sequence<int, Indices...> /*indices*/) {
  return std::array{&multiply_tiles<Indices % tile_rows + 1, Indices / tile_rows + 1>...};
}

void multiply_panel(const LeftRows& left, const Panel& panel, const Destination& destination) {
  static constexpr auto shapes =
      list_tile_shapes(std::make_integer_sequence<int, tile_rows * panel_vectors>());
  const auto* by_rows = &shapes[(panel.columns - 1) / lanes * tile_rows];
  // Rows are spread evenly, since a last tile of one or two rows would wait on its own sums.
  const int64_t tiles = divide_up(left.count, tile_rows);
  const int64_t rows = left.count / tiles;
  const int64_t taller = left.count % tiles;
  const int64_t steps = std::max<int64_t>(1, tiles * left.taps * left.depth);
  Prefetcher prefetcher{reinterpret_cast<const char*>(panel.upcoming_count > 0 ? panel.upcoming : panel.data),
                        panel.upcoming_count * int64_t{sizeof(float)} / steps};
  if (taller > 0) by_rows[rows](left, 0, taller, panel, destination, prefetcher);
  by_rows[rows - 1](left, taller * (rows + 1), tiles - taller, panel, destination, prefetcher);
  activate_stored(destination, left.count, panel.columns);
}

template <int Panels>
void multiply_group(const float* row, int64_t depth, const PanelGroup& panels,
                    const Destination& destination) {
  const Floats d;
  constexpr int vectors = Panels * panel_vectors;
  Tile<1, vectors> sums;
  start_tile<1, vectors>(destination.bias, lanes, sums);
  for (int64_t index = 0; index < depth; ++index) {
    const Vector value = hn::Set(d, row[index]);
    const float* first = panels.data + index * panel_vectors * lanes;
    GRAPHMILL_UNROLL for (int vector = 0; vector < vectors; ++vector) {
      const float* weights = first + vector / panel_vectors * panels.stride + vector % panel_vectors * lanes;
      sums[0][vector] = hn::MulAdd(value, hn::LoadU(d, weights), sums[0][vector]);
    }
  }
  finish_tile<1, vectors>(sums, lanes, destination);
  activate_stored(destination, 1, vectors * lanes);
}

template <int... Indices>
constexpr auto list_group_sizes(std::integer_sequence<int, Indices...> /*indices*/) {
  return std::array{&multiply_group<Indices + 1>...};
}

void multiply_any_group(const float* row, int64_t depth, const PanelGroup& panels,
                        const Destination& destination) {
  static constexpr auto sizes =
      list_group_sizes(std::make_integer_sequence<int, group_vectors / panel_vectors>());
  sizes[panels.count - 1](row, depth, panels, destination);
}

PanelProduct panel_product() {
  return {lanes, panel_vectors * lanes, multiply_panel};
}

}  // namespace
}  // namespace graphmill::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphmill::vector {

HWY_EXPORT(panel_product);
HWY_EXPORT(multiply_any_group);

void multiply_panel_group(const float* row, int64_t depth, const PanelGroup& panels,
                          const Destination& destination) {
  HWY_DYNAMIC_DISPATCH(multiply_any_group)(row, depth, panels, destination);
}

PanelProduct best_panel_product() {
  return HWY_DYNAMIC_DISPATCH(panel_product)();
}

}  // namespace graphmill::vector
#endif
