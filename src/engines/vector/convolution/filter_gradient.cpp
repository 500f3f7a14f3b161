// The gradient of a convolution's filters: a matrix [tap and channel, filter] that sums, over all output
// pixels, the outer product of a pixel's window and its gradient. Tasks share the rows of that matrix, and
// if it is small also the pixels, in chunks that depend on the shapes alone.
#include "engines/vector/convolution/convolver.h"
#include "engines/vector/convolution/outer_products.h"
#include "engines/vector/fold_loops.h"
#include "engines/vector/loop_nest.h"
#include "engines/vector/simple_offer.h"
#include "ops/nn/gradients.h"

namespace graphmill::vector {
namespace {

// A block of windows this wide shares the first-level cache with its gradients.
constexpr int64_t slice_rows = 96;
constexpr int64_t window_floats = slice_rows * max_outer_products;

class FilterGradient {
 public:
  explicit FilterGradient(const KernelContext& context)
      : x_(context.input(0).as<float>()),
        gradient_(context.input(1).as<float>()),
        all_channels_(context.input(0).shape.back()),
        channels_(context.output().shape.end()[-2]),
        filters_(context.output().shape.back()),
        groups_(all_channels_ / std::max<int64_t>(channels_, 1)),
        size_(context.output().size()),
        rows_(size_ / std::max<int64_t>(filters_, 1)),
        pixels_(context.input(1).size() / std::max<int64_t>(filters_, 1)),
        is_depthwise_(channels_ == 1 && groups_ == filters_ && groups_ > 1),
        slices_(divide_up(rows_, slice_rows)),
        parts_(is_depthwise_ ? 1 : groups_ * slices_) {
    const int rank = context.output().rank() - 2;
    for (int axis = 0; axis < rank; ++axis) {
      const int64_t size = context.input(0).shape[axis + 1];
      const int64_t taps = context.output().shape[axis];
      const WindowAxis window = resolve_window(context.attributes<Window>(), axis, size, taps);
      axes_[3 - rank + axis] = {
          size, context.input(1).shape[axis + 1], taps, window.stride, window.dilation, window.pad_begin};
    }
    constexpr int64_t wanted_tasks = 24;
    constexpr int64_t min_pixels = 4 * max_outer_products;
    chunks_ =
        std::max<int64_t>(1, std::min(wanted_tasks / std::max<int64_t>(parts_, 1), pixels_ / min_pixels));
  }

  // A block of windows for each thread, then the sums of each chunk.
  size_t scratch_bytes(int threads) const {
    return (threads * window_floats + (chunks_ > 1 ? chunks_ * size_ : 0)) * sizeof(float);
  }

  void run(float* output, float* scratch, Workers& workers) const {
    if (pixels_ == 0) return void(std::fill_n(output, size_, 0.0F));
    sum_chunks(PaddedTaps::as_zeros, output, scratch, workers);
    // Zeros turn an infinite gradient into NaN.
    if (!is_depthwise_ && !has_finite_sum(output, size_))
      sum_chunks(PaddedTaps::left_out, output, scratch, workers);
  }

 private:
  enum class PaddedTaps { as_zeros, left_out };

  void sum_chunks(PaddedTaps padding, float* output, float* scratch, Workers& workers) const {
    float* sums = chunks_ > 1 ? scratch + workers.count() * window_floats : output;
    run_tasks(workers, threads_for(pixels_ * size_, workers.count()), chunks_ * parts_,
              [&](int64_t task, int slot) {
                const int64_t chunk = task / parts_;
                const Range pixels = share_of(pixels_, chunks_, chunk);
                if (is_depthwise_) return sum_depthwise(pixels, sums + chunk * size_);
                const int64_t first_row = task % slices_ * slice_rows;
                sum_slice(padding, pixels, task % parts_ / slices_,
                          {first_row, std::min(rows_, first_row + slice_rows)},
                          scratch + slot * window_floats, sums + chunk * size_);
              });
    if (chunks_ == 1) return;
    const ReductionLoop add_up = reduction_loop_for(Reduction::sum, ElementType::float32);
    for_each_column_range(workers, {1, chunks_, size_}, 1,
                          [&](int64_t /*outer*/, int64_t first, int64_t count) {
                            add_up({.source = sums + first,
                                    .target = output + first,
                                    .count = count,
                                    .length = chunks_,
                                    .stride = size_},
                                   1);
                          });
  }

  // Calls body(tap, pixels, input) for each of the taps and each run of output pixels on a line for which it
  // lies inside the image. `input` is what the first of them reads.
  template <typename Body>
  void for_each_tap_run(Range pixels, Range taps, const Body& body) const {
    const ImageAxis& deep = axes_[0];
    const ImageAxis& down = axes_[1];
    const ImageAxis& across = axes_[2];
    for_each_run(pixels, across.output, [&](int64_t line, Range columns) {
      const int64_t plane = line / down.output;
      for_each_run(taps, across.window, [&](int64_t tap_line, Range tap_columns) {
        const int64_t slice = deep.source(plane % deep.output, tap_line / down.window);
        const int64_t row = down.source(line % down.output, tap_line % down.window);
        if (!deep.contains(slice) || !down.contains(row)) return;
        const int64_t start = ((plane / deep.output * deep.input + slice) * down.input + row) * across.input;
        for (int64_t tap = tap_columns.first; tap < tap_columns.end; ++tap) {
          Range inside = columns;
          while (inside.size() > 0 && !across.contains(across.source(inside.first, tap))) ++inside.first;
          while (inside.size() > 0 && !across.contains(across.source(inside.end - 1, tap))) --inside.end;
          if (inside.size() == 0) continue;
          body(tap_line * across.window + tap,
               Range{line * across.output + inside.first, line * across.output + inside.end},
               x_ + (start + across.source(inside.first, tap)) * all_channels_);
        }
      });
    });
  }

  int64_t input_step() const { return axes_[2].stride * all_channels_; }

  void sum_depthwise(Range pixels, float* sums) const {
    std::fill_n(sums, size_, 0.0F);
    for_each_tap_run(pixels, {0, rows_}, [&](int64_t tap, Range run, const float* input) {
      add_row_products({input, input_step(), filters_},
                       {gradient_ + run.first * filters_, filters_, filters_}, run.size(),
                       sums + tap * filters_);
    });
  }

  void sum_slice(PaddedTaps padding, Range pixels, int64_t group, Range rows, float* windows,
                 float* sums) const {
    const int64_t columns = filters_ / groups_;
    const int64_t width = rows.size();
    const Range taps{rows.first / channels_, divide_up(rows.end, channels_)};
    sums += rows.first * filters_ + group * columns;
    for (int64_t row = 0; row < width; ++row) std::fill_n(sums + row * filters_, columns, 0.0F);
    for (int64_t first = pixels.first; first < pixels.end; first += max_outer_products) {
      const Range block{first, std::min(first + max_outer_products, pixels.end)};
      const auto add_products = [&](const StridedRows& inputs, Range run, int64_t first_row) {
        add_outer_products(inputs, {gradient_ + run.first * filters_ + group * columns, filters_, columns},
                           run.size(), sums + first_row * filters_, filters_);
      };
      // What no tap fills is padding.
      std::fill_n(windows, block.size() * width, 0.0F);
      for_each_tap_run(block, taps, [&](int64_t tap, Range run, const float* input) {
        const int64_t begin = std::max(rows.first, tap * channels_);
        const int64_t end = std::min(rows.end, (tap + 1) * channels_);
        const StridedRows inputs{input + (group - tap) * channels_ + begin, input_step(), end - begin};
        if (padding == PaddedTaps::left_out) return add_products(inputs, run, begin - rows.first);
        copy_rows(inputs, run.size(), windows + (run.first - first) * width + begin - rows.first, width);
      });
      if (padding == PaddedTaps::as_zeros) add_products({windows, width, width}, block, 0);
    }
  }

  const float* x_;
  const float* gradient_;
  int64_t all_channels_;
  int64_t channels_;  // Of one group.
  int64_t filters_;
  int64_t groups_;
  int64_t size_;
  int64_t rows_;
  int64_t pixels_;
  bool is_depthwise_;
  int64_t slices_;
  // The tasks of one chunk.
  int64_t parts_;
  int64_t chunks_ = 1;
  // Deep, down and across. Those that the op lacks have a size of one.
  std::array<ImageAxis, 3> axes_;
};

class FilterGradientKernel final : public Kernel {
 public:
  size_t scratch_bytes(const KernelContext& context) const override {
    return FilterGradient(context).scratch_bytes(context.workers->count());
  }

  void run(KernelContext& context) const override {
    FilterGradient(context).run(context.output().as<float>(), reinterpret_cast<float*>(context.scratch),
                                *context.workers);
  }
};

}  // namespace

void offer_filter_gradient(const Node& node, std::vector<Offer>& offers) {
  if (!node.is(ops::conv_filter_gradient) || !is_float32(node.output())) return;
  const TensorType& type = node.output().type();
  if (node.attributes<Window>().channels_last && type.shape && type.rank() <= 5)
    offers.push_back(simple_offer<FilterGradientKernel>("convolution", 0));
}

}  // namespace graphmill::vector
