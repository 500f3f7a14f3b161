// Resize's gradient in float32, one axis at a time. Each position adds up the gradients of those that read
// it, so threads never write to the same place.
#include "engines/vector/resize/resize_gradient.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "engines/vector/loop_nest.h"
#include "engines/vector/movement/strided_copy.h"
#include "engines/vector/resize/resize_loops.h"
#include "engines/vector/simple_offer.h"
#include "ops/image/resize.h"

namespace graphmill::vector {
namespace {

// An axis's taps the other way round. Those of position p are [starts[p], starts[p + 1]).
class Readers {
 public:
  struct Reader {
    int64_t position;
    float weight;
  };

  static size_t bytes_for(const ResizeAxis& axis) {
    return align_up(((axis.input_size + 2) * sizeof(int64_t)) +
                    (max_resize_terms * axis.output_size * sizeof(Reader)));
  }

  Readers(const ResizeAttributes& attributes, const ResizeAxis& axis, std::byte* memory)
      : starts_(reinterpret_cast<int64_t*>(memory)),
        readers_(reinterpret_cast<Reader*>(starts_ + axis.input_size + 2)) {
    const auto for_each_tap = [&](const auto& visit) {
      for (int64_t position = 0; position < axis.output_size; ++position) {
        for (const ResizeTerm& term : resize_terms(attributes, axis, position)) visit(position, term);
      }
    };
    std::fill_n(starts_, axis.input_size + 2, 0);
    for_each_tap([&](int64_t /*position*/, const ResizeTerm& term) { ++starts_[term.offset + 2]; });
    most_ = *std::max_element(starts_, starts_ + axis.input_size + 2);
    std::partial_sum(starts_, starts_ + axis.input_size + 2, starts_);
    for_each_tap([&](int64_t position, const ResizeTerm& term) {
      readers_[starts_[term.offset + 1]++] = {position, static_cast<float>(term.weight)};
    });
  }

  std::span<const Reader> of(int64_t position) const {
    return {readers_ + starts_[position], readers_ + starts_[position + 1]};
  }
  int64_t most() const { return most_; }

 private:
  int64_t* starts_;
  Reader* readers_;
  int64_t most_;
};

// The scratch has a table, and then buffers that the passes write to in turn.
struct GradientLayout {
  GradientLayout(const ResizeAxes& axes, Shape shape) {
    for (size_t axis = 0; axis < axes.size(); ++axis) {
      if (!axes[axis].changes()) continue;
      if (passes++ > 0) buffer_bytes = std::max(buffer_bytes, align_up(element_count(shape) * sizeof(float)));
      shape[axis] = axes[axis].input_size;
      table_bytes = std::max(table_bytes, Readers::bytes_for(axes[axis]));
    }
  }

  int passes = 0;
  size_t table_bytes = 0;
  size_t buffer_bytes = 0;
};

class ResizeGradientKernel final : public Kernel {
 public:
  size_t scratch_bytes(const KernelContext& context) const override {
    const GradientLayout layout(resize_gradient_axes(context), context.input(0).shape);
    return layout.table_bytes + (std::clamp(layout.passes - 1, 0, 2) * layout.buffer_bytes);
  }

  void run(KernelContext& context) const override {
    if (context.input(0).size() == 0) return ops::resize_gradient.kernel(context);
    const ResizeAxes axes = resize_gradient_axes(context);
    Shape shape = context.input(0).shape;
    const GradientLayout layout(axes, shape);
    if (layout.passes == 0) return copy_whole(*context.workers, context.input(0), context.output());
    const float* source = context.input(0).as<float>();
    for (int axis = 0, pass = 0; pass < layout.passes; ++axis) {
      if (!axes[axis].changes()) continue;
      const Readers readers(context.attributes<ResizeAttributes>(), axes[axis], context.scratch);
      if (readers.most() > most_readers) return ops::resize_gradient.kernel(context);
      std::byte* buffer = context.scratch + layout.table_bytes + (pass % 2 * layout.buffer_bytes);
      float* target =
          ++pass == layout.passes ? context.output().as<float>() : reinterpret_cast<float*>(buffer);
      add_up(*context.workers, readers, {shape, axis, axis + 1}, axes[axis].input_size, source, target);
      shape[axis] = axes[axis].input_size;
      source = target;
    }
  }

 private:
  static constexpr int64_t most_readers = 512;

  static void add_up(Workers& workers, const Readers& readers, const AxisSplit& split, int64_t positions,
                     const float* source, float* target) {
    const int64_t cost = (split.inner + 16) * (1 + readers.most());
    for_each_range(workers, split.outer * positions, cost, [&](int64_t begin, int64_t end) {
      std::array<WeightedRun, most_readers> runs;
      for (int64_t row = begin; row < end; ++row) {
        const float* block = source + (row / positions * split.middle * split.inner);
        int count = 0;
        for (const auto& [position, weight] : readers.of(row % positions))
          runs[count++] = {block + (position * split.inner), weight};
        if (count == 0) {
          std::fill_n(target + (row * split.inner), split.inner, 0.0F);
        } else {
          blend_runs(runs.data(), count, target + (row * split.inner), split.inner);
        }
      }
    });
  }
};

}  // namespace

void offer_resize_gradient(const Node& node, std::vector<Offer>& offers) {
  if (is_float32(node.input(0))) offers.push_back(simple_offer<ResizeGradientKernel>("resize", 0));
}

}  // namespace graphmill::vector
