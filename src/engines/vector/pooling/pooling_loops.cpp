#include "engines/vector/pooling/pooling_loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/vector/pooling/pooling_loops.cpp"
#include <hwy/foreach_target.h>

#include "engines/vector/loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphmill::vector::HWY_NAMESPACE {
namespace {

// Takes `Vectors` neighbouring vectors of each point, each `width` floats wide.
template <int Vectors>
HWY_INLINE void search_strip(const float* source, const PointGrid& grid, int64_t width, float floor,
                             float* target) {
  const Floats d;
  Vector largest[Vectors];
  HWY_UNROLL(4)
  for (int part = 0; part < Vectors; ++part) largest[part] = hn::Set(d, floor);
  for (int64_t left = grid.points; left > 0; left -= grid.points_per_line, source += grid.line_stride) {
    for (int64_t point = 0; point < grid.points_per_line; ++point) {
      const float* floats = source + point * grid.point_stride;
      HWY_UNROLL(4)
      for (int part = 0; part < Vectors; ++part) {
        largest[part] = at_least(largest[part], load_up_to(d, floats + part * lanes, width));
      }
    }
  }
  HWY_UNROLL(4)
  for (int part = 0; part < Vectors; ++part) store_up_to(largest[part], d, target + part * lanes, width);
}

void search_grid(const float* source, const PointGrid& grid, int64_t channels, float floor, float* target) {
  int64_t done = 0;
  for (; done + 4 * lanes <= channels; done += 4 * lanes) {
    search_strip<4>(source + done, grid, lanes, floor, target + done);
  }
  for_each_vector(channels - done, [&](int64_t index, int64_t width) GRAPHMILL_LOOP_BODY {
    search_strip<1>(source + done + index, grid, width, floor, target + done + index);
  });
}

}  // namespace
}  // namespace graphmill::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphmill::vector {

HWY_EXPORT(search_grid);

void find_largest_numbers(const float* source, const PointGrid& grid, int64_t channels, float floor,
                          float* target) {
  HWY_DYNAMIC_DISPATCH(search_grid)(source, grid, channels, floor, target);
}

}  // namespace graphmill::vector
#endif
