// The "reduction" family: float32 sum, mean, max and min over neighbouring axes.
#include "ops/reduction/reduction.h"

#include "engines/vector/fold_loops.h"
#include "engines/vector/loop_nest.h"
#include "engines/vector/simple_offer.h"

namespace graphmill::vector {
namespace {

class ReduceKernel final : public Kernel {
 public:
  ReduceKernel(FoldKind kind, bool is_mean, int begin_axis, int end_axis)
      : kind_(kind), is_mean_(is_mean), begin_axis_(begin_axis), end_axis_(end_axis) {}

  void run(KernelContext& context) const override {
    const AxisSplit split(context.input(0).shape, begin_axis_, end_axis_);
    const float* source = context.input(0).as<float>();
    float* target = context.output().as<float>();
    const float divisor = is_mean_ ? static_cast<float>(split.middle) : 1;
    if (split.inner == 1) {
      for_each_range(*context.workers, split.outer, split.middle, [&](int64_t begin, int64_t end) {
        fold_rows(kind_, source + begin * split.middle, end - begin, split.middle, divisor, target + begin);
        for (int64_t row = begin; row < end; ++row)
          take_first_zero(source + row * split.middle, 1, target[row]);
      });
      return;
    }
    // Each line is summed apart, which keeps the error of a long sum small.
    constexpr int64_t line = 1024;
    const PointGrid grid = {.points = split.middle,
                            .points_per_line = line,
                            .point_stride = split.inner,
                            .line_stride = line * split.inner};
    for_each_column_group(*context.workers, split, 1, [&](int64_t outer, int64_t column, int64_t columns) {
      const float* first = source + outer * split.middle * split.inner + column;
      float* results = target + outer * split.inner + column;
      fold_points(kind_, first, grid, columns, divisor, results);
      for (int64_t index = 0; index < columns; ++index)
        take_first_zero(first + index, split.inner, results[index]);
    });
  }

 private:
  // The vectors meet the terms in another order, and of 0 and -0 the first is the minimum or maximum.
  void take_first_zero(const float* terms, int64_t stride, float& result) const {
    if (kind_ == FoldKind::sum || result != 0) return;
    while (*terms != 0) terms += stride;
    result = *terms;
  }

  FoldKind kind_;
  bool is_mean_;
  int begin_axis_;
  int end_axis_;
};

std::optional<FoldKind> fold_for(Reduction reduction) {
  if (reduction == Reduction::sum || reduction == Reduction::mean) return FoldKind::sum;
  if (reduction == Reduction::max) return FoldKind::max;
  if (reduction == Reduction::min) return FoldKind::min;
  return std::nullopt;
}

}  // namespace

void offer_reduction(const Node& node, std::vector<Offer>& offers) {
  if (!node.is(ops::reduce) || !is_float32(node.input(0)) || !node.input(0).type().shape) return;
  const auto& attributes = node.attributes<ReduceAttributes>();
  const std::optional<FoldKind> kind = fold_for(attributes.reduction);
  const std::optional<Shape> listed = node.has_input(1) ? node.input(1).type().constant_contents() : Shape();
  if (!kind || !listed) return;
  const Shape axes = reduced_axes(attributes, *listed, node.input(0).type().rank());
  if (axes.empty() || axes.back() - axes.front() + 1 != std::ssize(axes)) return;
  offers.push_back(simple_offer<ReduceKernel>("reduction", 0, *kind, attributes.reduction == Reduction::mean,
                                              axes.front(), axes.back() + 1));
}

}  // namespace graphmill::vector
