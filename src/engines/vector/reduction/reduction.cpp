// The "reduction" family's Reduce and SumToShape, over any set of axes. Each run of neighbouring axes is a
// *stage*, and the innermost goes first. A long one takes several stages, of which the first fold parts of
// it. That lets threads share it and keeps the error of a sum small, and the parts depend on the shape alone.
#include "ops/reduction/reduction.h"

#include "engines/vector/movement/strided_copy.h"
#include "engines/vector/reduction/line_offers.h"
#include "engines/vector/reduction/reduction_loops.h"
#include "engines/vector/simple_offer.h"
#include "ops/nn/gradients.h"

namespace graphmill::vector {
namespace {

struct ReductionStage {
  AxisSplit split;
  // So many terms along the middle give one result.
  int64_t part_length;
  int64_t parts;

  int64_t results() const { return split.outer * parts * split.inner; }
};
using ReductionStages = absl::InlinedVector<ReductionStage, 4>;

// `axes` are rising. There is no stage where each result is a single term.
ReductionStages plan_stages(const Shape& shape, const Shape& axes, bool may_cut) {
  constexpr int64_t longest_whole_column = 512;
  ReductionStages stages;
  int64_t inner = 1;
  auto listed = axes.rbegin();
  for (auto axis = std::ssize(shape); axis > 0;) {
    int64_t middle = 1;
    for (; axis > 0; --axis) {
      const bool is_listed = listed != axes.rend() && *listed == axis - 1;
      if (!is_listed && middle > 1 && shape[axis - 1] != 1) break;
      (is_listed ? middle : inner) *= shape[axis - 1];
      if (is_listed) ++listed;
    }
    const int64_t outer = element_count(std::span(shape).first(axis));
    while (middle > 1) {
      const bool is_cut = may_cut && middle > longest_whole_column && middle * inner > longest_whole_row;
      const int64_t length = is_cut ? std::max(longest_whole_column, longest_whole_row / 2 / inner) : middle;
      const int64_t parts = is_cut ? (middle + length - 1) / length : 1;
      stages.push_back({.split = {outer, middle, inner}, .part_length = length, .parts = parts});
      middle = parts;
    }
  }
  return stages;
}

Shape broadcast_axes(const Shape& from, const Shape& to) {
  Shape axes;
  const int64_t added = std::ssize(to) - std::ssize(from);
  for (int64_t axis = 0; axis < std::ssize(to); ++axis) {
    if (axis < added || from[axis - added] == 1) axes.push_back(axis);
  }
  return axes;
}

class ReduceKernel final : public Kernel {
 public:
  ReduceKernel(const Op* op, Reduction reduction, ElementType type, std::optional<Shape> axes)
      : op_(op),
        loop_(reduction_loop_for(reduction, type)),
        axes_(std::move(axes)),
        element_cost_(reduction == Reduction::log_sum_exp ? 6 : 1),
        // The others are folded in a wider type, which results between stages would not have.
        has_stages_(reduction != (is_float(type) ? Reduction::product : Reduction::mean)) {}

  // Stages write to two buffers in turn.
  size_t scratch_bytes(const KernelContext& context) const override {
    const TensorView& input = context.input(0);
    if (input.size() == 0) return 0;
    // Axes that are fed are not known yet, but each stage at least halves the elements.
    if (op_ == &ops::reduce && !axes_ && context.has_input(1) && context.input(1).size() > 0)
      return align_up(input.bytes() / 2) + (input.bytes() / 4);
    const ReductionStages stages = plan_stages(input.shape, axes_of(context), has_stages_);
    const auto bytes_after = [&](size_t stage) {
      return stage + 1 < stages.size() ? stages[stage].results() * size_of(input.type) : 0;
    };
    return align_up(bytes_after(0)) + bytes_after(1);
  }

  void run(KernelContext& context) const override {
    const TensorView& input = context.input(0);
    const TensorView& output = context.output();
    const int64_t elements = input.size();
    if (elements == 0) return op_->kernel(context);
    const ReductionStages stages = plan_stages(input.shape, axes_of(context), has_stages_);
    if (stages.empty()) return copy_whole(*context.workers, input, output);
    if (stages.size() > 1 && !has_stages_) return op_->kernel(context);
    const auto bytes = static_cast<int64_t>(size_of(input.type));
    const std::byte* source = input.as<std::byte>();
    for (size_t index = 0; index + 1 < stages.size(); ++index) {
      std::byte* target = context.scratch + (index % 2 == 0 ? 0 : align_up(stages[0].results() * bytes));
      run_stage(*context.workers, stages[index], source, target, bytes, 1);
      source = target;
    }
    run_stage(*context.workers, stages.back(), source, output.as<std::byte>(), bytes,
              static_cast<double>(elements) / static_cast<double>(stages.back().results()));
  }

 private:
  Shape axes_of(const KernelContext& context) const {
    if (axes_) return *axes_;
    if (op_ != &ops::reduce) return broadcast_axes(context.output().shape, context.input(0).shape);
    Shape listed(context.has_input(1) ? context.input(1).size() : 0);
    for (size_t index = 0; index < listed.size(); ++index) listed[index] = context.input(1).integer_at(index);
    return reduced_axes(context.attributes<ReduceAttributes>(), listed, context.input(0).rank());
  }

  void run_stage(Workers& workers, const ReductionStage& stage, const std::byte* source, std::byte* target,
                 int64_t bytes, double divisor) const {
    const AxisSplit& split = stage.split;
    const auto fold = [&](int64_t result, int64_t first_term, int64_t length, int64_t column, int64_t count) {
      loop_({.source = source + (((first_term * split.inner) + column) * bytes),
             .target = target + (((result * split.inner) + column) * bytes),
             .count = count,
             .length = length,
             .stride = split.inner},
            divisor);
    };
    const auto fold_part = [&](int64_t result, int64_t column, int64_t count) {
      const int64_t start = result % stage.parts * stage.part_length;
      fold(result, (result / stage.parts * split.middle) + start,
           std::min(stage.part_length, split.middle - start), column, count);
    };
    for_each_line_group(workers, {split.outer * stage.parts, stage.part_length, split.inner}, element_cost_,
                        [&](int64_t result, int64_t column, int64_t count) {
                          if (stage.parts == 1)
                            return fold(result, result * split.middle, split.middle, column, count);
                          if (split.inner > 1) return fold_part(result, column, count);
                          for (int64_t row = 0; row < count; ++row) fold_part(result + row, 0, 1);
                        });
  }

  const Op* op_;
  ReductionLoop loop_;
  std::optional<Shape> axes_;
  int64_t element_cost_;
  bool has_stages_;
};

}  // namespace

void offer_reduction(const Node& node, std::vector<Offer>& offers) {
  offer_scan(node, offers);
  offer_ranking(node, offers);
  const bool is_reduce = node.is(ops::reduce);
  if (!is_reduce && !node.is(ops::sum_to_shape)) return;
  const Reduction reduction = is_reduce ? node.attributes<ReduceAttributes>().reduction : Reduction::sum;
  const ElementType type = node.input(0).type().element;
  if (reduction_loop_for(reduction, type) == nullptr) return;
  offers.push_back(simple_offer<ReduceKernel>("reduction", input_bit(0), &node.op(), reduction, type,
                                              is_reduce ? reduced_axes_of(node) : std::nullopt));
}

}  // namespace graphmill::vector
