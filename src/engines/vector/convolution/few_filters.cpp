#include "engines/vector/convolution/few_filters.h"

#include <algorithm>
#include <array>
#include <bit>

#include "engines/vector/matrix/tasks.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/vector/convolution/few_filters.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "engines/vector/loops-inl.h"
#include "engines/vector/matrix/lane_sums-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphmill::vector::HWY_NAMESPACE {
namespace {

constexpr int filters_at_once = 4;
constexpr int sums_of_filters = vector_registers / 2;
// The totals of so many rows wait for their epilogue, which would stall if it read them at once.
constexpr int64_t waiting_rows = 48;

// The totals of Rows rows from `first` on, as [row, filter]. The last row stands in for those beyond it.
template <int Rows, int Filters>
HWY_INLINE void total_rows(const LeftRows& left, int64_t first, const float* weights, float* totals) {
  const Floats d;
  const int64_t filter_floats = left.taps * left.depth;
  Vector sums[sums_of_filters];
  GRAPHMILL_UNROLL for (int sum = 0; sum < sums_of_filters; ++sum) sums[sum] = hn::Zero(d);
  for (int64_t tap = 0; tap < left.taps; ++tap, weights += left.depth) {
    std::array<const float*, Rows> rows;
    GRAPHMILL_UNROLL for (int row = 0; row < Rows; ++row) {
      const int64_t index = std::min(first + row, left.count - 1);
      rows[row] = left.offset + (left.table != nullptr ? left.table[tap * left.count + index]
                                                       : left.data + index * left.stride);
    }
    for_each_vector(left.depth, [&](int64_t index, int64_t width) GRAPHMILL_LOOP_BODY {
      Vector factors[Filters];
      GRAPHMILL_UNROLL for (int filter = 0; filter < Filters; ++filter) {
        factors[filter] = load_up_to(d, weights + filter * filter_floats + index, width);
        keep_in_register(factors[filter]);
      }
      GRAPHMILL_UNROLL for (int row = 0; row < Rows; ++row) {
        Vector value = load_up_to(d, rows[row] + index, width);
        keep_in_register(value);
        GRAPHMILL_UNROLL for (int filter = 0; filter < Filters; ++filter) {
          sums[row * Filters + filter] = hn::MulAdd(value, factors[filter], sums[row * Filters + filter]);
        }
      }
    });
  }
  add_lanes(sums);
  GRAPHMILL_UNROLL for (int vector = 0; vector < sums_of_filters / lanes; ++vector) {
    hn::StoreU(sums[vector], d, totals + vector * lanes);
  }
}

// The arguments are copies, which the compiler knows that no store can change.
template <int Filters>
void multiply_filters(LeftRows left, const float* weights, Destination destination) {
  // Each row takes a general register.
  constexpr int rows = std::min<int>(8, sums_of_filters / std::bit_ceil<unsigned>(Filters));
  std::array<float, waiting_rows * Filters + sums_of_filters> totals;
  for (int64_t first = 0; first < left.count; first += waiting_rows) {
    const int64_t count = std::min(waiting_rows, left.count - first);
    for (int64_t row = 0; row < count; row += rows)
      total_rows<rows, Filters>(left, first + row, weights, &totals[row * Filters]);
    for (int64_t row = 0; row < count; ++row) {
      GRAPHMILL_UNROLL for (int filter = 0; filter < Filters; filter += lanes) {
        const Destination target = destination.at(first + row, filter);
        Tile<1, 1> sum;
        start_tile<1, 1>(target.bias, Filters - filter, sum);
        sum[0][0] =
            hn::Add(sum[0][0], load_up_to(Floats(), &totals[row * Filters + filter], Filters - filter));
        finish_tile<1, 1>(sum, Filters - filter, target);
      }
    }
  }
}

void multiply_few_filters(const LeftRows& left, const float* weights, int64_t filters,
                          const Destination& destination) {
  static constexpr std::array sizes{multiply_filters<1>, multiply_filters<2>, multiply_filters<3>,
                                    multiply_filters<filters_at_once>};
  const int64_t parts = divide_up(filters, filters_at_once);
  for (int64_t part = 0; part < parts; ++part) {
    const Range share = share_of(filters, parts, part);
    sizes[share.size() - 1](left, weights + share.first * left.taps * left.depth,
                            destination.at(0, share.first));
  }
  activate_stored(destination, left.count, filters);
}

MultiplyFewFilters few_filters_leaf() {
  return multiply_few_filters;
}

}  // namespace
}  // namespace graphmill::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphmill::vector {

HWY_EXPORT(few_filters_leaf);

MultiplyFewFilters best_few_filters_leaf() {
  return HWY_DYNAMIC_DISPATCH(few_filters_leaf)();
}

}  // namespace graphmill::vector
#endif
