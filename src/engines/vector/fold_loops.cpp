#include "engines/vector/fold_loops.h"

#include <type_traits>

#include "engines/vector/reduction/reduction_loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/vector/fold_loops.cpp"
#include <hwy/foreach_target.h>

#include "engines/vector/loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphmill::vector::HWY_NAMESPACE {
namespace {

template <typename Body>
HWY_INLINE void with_fold(FoldKind kind, const Body& body) {
  switch (kind) {
    case FoldKind::sum:
      return body(SumFold());
    case FoldKind::max:
      return body(MaxFold());
    case FoldKind::min:
      return body(MinFold());
  }
}

// Folding a few points apart shortens the chain of additions, and with it both the wait and the error.
constexpr int64_t group_size = 4;

// Folds `Vectors` neighbouring vectors of each point, each `width` floats wide.
template <typename Fold, int Vectors>
HWY_INLINE void fold_strip(const float* source, const PointGrid& grid, int64_t width, float divisor,
                           float* target) {
  const Floats d;
  Vector totals[Vectors];
  HWY_UNROLL(4)
  for (int part = 0; part < Vectors; ++part) totals[part] = hn::Set(d, Fold::identity);

  for (int64_t left = grid.points; left > 0; left -= grid.points_per_line, source += grid.line_stride) {
    Vector line[Vectors];
    HWY_UNROLL(4)
    for (int part = 0; part < Vectors; ++part) line[part] = hn::Set(d, Fold::identity);
    const int64_t points = std::min(left, grid.points_per_line);
    int64_t point = 0;
    for (; point + group_size <= points; point += group_size) {
      HWY_UNROLL(4)
      for (int part = 0; part < Vectors; ++part) {
        const float* floats = source + point * grid.point_stride + part * lanes;
        Vector group = load_up_to(d, floats, width);
        HWY_UNROLL(3)
        for (int member = 1; member < group_size; ++member) {
          group = Fold::combine(group, load_up_to(d, floats + member * grid.point_stride, width));
        }
        line[part] = Fold::combine(line[part], group);
      }
    }
    for (; point < points; ++point) {
      const float* floats = source + point * grid.point_stride;
      HWY_UNROLL(4)
      for (int part = 0; part < Vectors; ++part) {
        line[part] = Fold::combine(line[part], load_up_to(d, floats + part * lanes, width));
      }
    }
    HWY_UNROLL(4)
    for (int part = 0; part < Vectors; ++part) totals[part] = Fold::combine(totals[part], line[part]);
  }

  HWY_UNROLL(4)
  for (int part = 0; part < Vectors; ++part) {
    if constexpr (std::is_same_v<Fold, SumFold>) totals[part] = hn::Div(totals[part], hn::Set(d, divisor));
    store_up_to(totals[part], d, target + part * lanes, width);
  }
}

void fold_grid(FoldKind kind, const float* source, const PointGrid& grid, int64_t channels, float divisor,
               float* target) {
  with_fold(kind, [&]<typename Fold>(Fold) GRAPHMILL_LOOP_BODY {
    int64_t done = 0;
    for (; done + 4 * lanes <= channels; done += 4 * lanes) {
      fold_strip<Fold, 4>(source + done, grid, lanes, divisor, target + done);
    }
    for_each_vector(channels - done, [&](int64_t index, int64_t width) GRAPHMILL_LOOP_BODY {
      fold_strip<Fold, 1>(source + done + index, grid, width, divisor, target + done + index);
    });
  });
}

}  // namespace
}  // namespace graphmill::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphmill::vector {

HWY_EXPORT(fold_grid);

void fold_rows(FoldKind kind, const float* source, int64_t rows, int64_t columns, float divisor,
               float* target) {
  const Reduction extreme = kind == FoldKind::max ? Reduction::max : Reduction::min;
  reduction_loop_for(kind == FoldKind::sum ? Reduction::mean : extreme, ElementType::float32)(
      {.source = source, .target = target, .count = rows, .length = columns, .stride = 1}, divisor);
}

void fold_points(FoldKind kind, const float* source, const PointGrid& grid, int64_t channels, float divisor,
                 float* target) {
  HWY_DYNAMIC_DISPATCH(fold_grid)(kind, source, grid, channels, divisor, target);
}

}  // namespace graphmill::vector
#endif
