// The "resize" family: float32 in any layout. A *row* is the last axis that is resampled with all after it,
// which are its pixels' channels. Each output row blends input rows into one, and then resamples that.
#include "ops/image/resize.h"

#include <algorithm>

#include "engines/vector/loop_nest.h"
#include "engines/vector/resize/resize_loops.h"
#include "engines/vector/simple_offer.h"

namespace graphmill::vector {
namespace {

constexpr int highest_rank = 5;
// max_resize_terms for each axis before the row's.
constexpr int max_blended_rows = 256;
// Pixels with fewer channels are gathered float by float.
constexpr int64_t min_run = 16;
// Rows that shrink this much for each one blended are resampled first, since most of them is never read.
constexpr int64_t min_thinning = 4;

struct Taps {
  int count;
  int32_t positions[max_resize_terms];
  float weights[max_resize_terms];
};

// The sizes of a run, and where its tables lie in the scratch.
struct Layout {
  explicit Layout(const KernelContext& context) {
    const Shape& from = context.input(0).shape;
    const Shape& to = context.output().shape;
    axis = static_cast<int>(from.size()) - 1;
    // Without float32 taps, the axes depend on scales that may not be known yet.
    const bool has_float32_taps = context.attributes<ResizeAttributes>().float32_taps;
    const ResizeAxes axes = has_float32_taps ? resize_axes(context) : ResizeAxes();
    while (axis > 0 && from[axis] == to[axis] && !(has_float32_taps && axes[axis].changes())) --axis;
    const AxisSplit split(to, axis, axis + 1);
    rows = split.outer;
    channels = split.inner;
    input_row = from[axis] * channels;
    output_row = to[axis] * channels;
    for (int earlier = 0; earlier <= axis; ++earlier)
      first_taps[earlier + 1] = first_taps[earlier] + to[earlier];
    const size_t table =
        gathers() ? align_up((max_resize_terms * output_row * sizeof(float)) + buffer_alignment) : 0;
    offsets_at = align_up(first_taps[axis + 1] * sizeof(Taps));
    weights_at = offsets_at + table;
    blends_at = weights_at + table;
    blend_bytes = axis > 0 ? align_up(input_row * sizeof(float)) : 0;
  }

  bool gathers() const { return channels < min_run; }

  int axis;
  int64_t rows;
  int64_t channels;
  int64_t input_row;
  int64_t output_row;
  int64_t first_taps[highest_rank + 1] = {};
  size_t offsets_at;
  size_t weights_at;
  size_t blends_at;
  size_t blend_bytes;
};

// One run of the kernel.
class Resampler {
 public:
  Resampler(const KernelContext& context, const Layout& layout, const ResizeAxes& axes)
      : context_(context),
        layout_(layout),
        is_nearest_(context.attributes<ResizeAttributes>().interpolation == Interpolation::nearest),
        taps_(reinterpret_cast<Taps*>(context.scratch)),
        columns_(taps_ + layout.first_taps[layout.axis]),
        offsets_(reinterpret_cast<int32_t*>(context.scratch + layout.offsets_at)),
        weights_(reinterpret_cast<float*>(context.scratch + layout.weights_at)) {
    for (int axis = 0; axis <= layout.axis; ++axis) list_taps(axes[axis], taps_ + layout.first_taps[axis]);
    if (layout.gathers()) spread_taps();
  }

  void write_rows(int64_t begin, int64_t end, int slot) const {
    auto* blend =
        reinterpret_cast<float*>(context_.scratch + layout_.blends_at + (slot * layout_.blend_bytes));
    const float* previous = nullptr;
    for (int64_t row = begin; row < end; ++row) {
      float* target = context_.output().as<float>() + (row * layout_.output_row);
      WeightedRun runs[max_blended_rows];
      const int count = list_rows(row, runs);
      if (count > 1 && layout_.input_row >= min_thinning * count * layout_.output_row) {
        resample_then_blend({runs, runs + count}, blend, target);
        previous = nullptr;
        continue;
      }
      if (count > 1) blend_runs(runs, count, blend, layout_.input_row);
      const float* source = count > 1 ? blend : runs[0].source;
      if (source == previous && source != blend) {
        std::copy_n(target - layout_.output_row, layout_.output_row, target);
      } else {
        resample(source, target);
      }
      previous = source;
    }
  }

 private:
  void list_taps(const ResizeAxis& axis, Taps* table) const {
    for (int64_t position = 0; position < axis.output_size; ++position) {
      Taps& taps = table[position] = {};
      for (const ResizeTerm& term : resize_terms(context_.attributes<ResizeAttributes>(), axis, position)) {
        taps.positions[taps.count] = static_cast<int32_t>(term.offset);
        taps.weights[taps.count++] = static_cast<float>(term.weight);
      }
    }
  }

  // From a list for each pixel to a table for each tap, with an entry for each float.
  void spread_taps() {
    const int64_t pixels = context_.output().shape[layout_.axis];
    for (int64_t pixel = 0; pixel < pixels; ++pixel) tap_count_ = std::max(tap_count_, columns_[pixel].count);
    int64_t entry = 0;
    for (int tap = 0; tap < tap_count_; ++tap) {
      for (int64_t pixel = 0; pixel < pixels; ++pixel) {
        for (int64_t channel = 0; channel < layout_.channels; ++channel, ++entry) {
          offsets_[entry] =
              static_cast<int32_t>((columns_[pixel].positions[tap] * layout_.channels) + channel);
          // Adding zero keeps a weight of -0 from being taken for no_tap.
          weights_[entry] = tap < columns_[pixel].count ? columns_[pixel].weights[tap] + 0.0F : no_tap;
        }
      }
    }
  }

  // The input rows that an output row reads, and their number.
  int list_rows(int64_t row, WeightedRun* runs) const {
    runs[0] = {context_.input(0).as<float>(), 1};
    int count = 1;
    int64_t stride = layout_.input_row;
    for (int axis = layout_.axis - 1; axis >= 0; --axis) {
      const int64_t size = context_.output().shape[axis];
      const Taps& taps = taps_[layout_.first_taps[axis] + (row % size)];
      for (int tap = taps.count - 1; tap >= 0; --tap) {
        for (int run = 0; run < count; ++run)
          runs[(tap * count) + run] = {runs[run].source + (taps.positions[tap] * stride),
                                       runs[run].weight * taps.weights[tap]};
      }
      count *= taps.count;
      row /= size;
      stride *= context_.input(0).shape[axis];
    }
    return count;
  }

  void resample_then_blend(std::span<WeightedRun> runs, float* scratch, float* target) const {
    for (WeightedRun& run : runs) {
      resample(run.source, scratch);
      run.source = scratch;
      scratch += layout_.output_row;
    }
    blend_runs(runs.data(), static_cast<int>(runs.size()), target, layout_.output_row);
  }

  void resample(const float* source, float* target) const {
    if (layout_.gathers())
      return blend_gathered(source, offsets_, is_nearest_ ? nullptr : weights_, tap_count_, target,
                            layout_.output_row);
    const int64_t channels = layout_.channels;
    const Taps* taps = columns_;
    for (const float* end = target + layout_.output_row; target < end; target += channels, ++taps) {
      WeightedRun runs[max_resize_terms];
      for (int tap = 0; tap < taps->count; ++tap)
        runs[tap] = {source + (taps->positions[tap] * channels), taps->weights[tap]};
      if (taps->count == 1) {
        std::copy_n(runs[0].source, channels, target);
      } else {
        blend_runs(runs, taps->count, target, channels);
      }
    }
  }

  const KernelContext& context_;
  const Layout& layout_;
  bool is_nearest_;
  Taps* taps_;
  const Taps* columns_;
  int32_t* offsets_;
  float* weights_;
  int tap_count_ = 1;
};

class ResizeKernel final : public Kernel {
 public:
  size_t scratch_bytes(const KernelContext& context) const override {
    const Layout layout(context);
    return layout.blends_at + (context.workers->count() * layout.blend_bytes);
  }

  void run(KernelContext& context) const override {
    const Layout layout(context);
    const ResizeAxes axes = resize_axes(context);
    // A scale such as 1.1 can move the positions of a short axis and keep its size.
    const bool moves_channels =
        std::any_of(axes.begin() + layout.axis + 1, axes.end(), std::mem_fn(&ResizeAxis::changes));
    if (moves_channels || context.input(0).size() > std::numeric_limits<int32_t>::max())
      return ops::resize.kernel(context);
    const Resampler resampler(context, layout, axes);
    constexpr int64_t task_floats = 16384;
    const int64_t task_rows = std::max<int64_t>(1, task_floats / layout.output_row);
    context.workers->parallel_for((layout.rows + task_rows - 1) / task_rows, [&](int64_t task, int slot) {
      resampler.write_rows(task * task_rows, std::min(layout.rows, (task + 1) * task_rows), slot);
    });
  }
};

}  // namespace

void offer_resize(const Node& node, std::vector<Offer>& offers) {
  if (!node.is(ops::resize) || !is_float32(node.input(0))) return;
  const TensorType& type = node.input(0).type();
  const auto& attributes = node.attributes<ResizeAttributes>();
  if (!type.shape || type.rank() == 0 || type.rank() > highest_rank) return;
  if (attributes.antialias || attributes.coordinates == Coordinates::tf_crop_and_resize) return;
  offers.push_back(simple_offer<ResizeKernel>("resize", 0));
}

}  // namespace graphmill::vector
