// A convolution over three axes is a sum of two-dimensional ones, one for each tap of the first axis.
// In a transposed convolution, the outputs that lie a stride apart are all reached by the same taps. Such a
// phase is an ordinary convolution without stride, whose filters are those taps in reverse. Where the
// phases across have equally many taps, they can be one convolution, whose pixels are runs of outputs.
#include "engines/vector/convolution/split_convolution.h"

#include <numeric>

#include "base/float_mode.h"
#include "engines/vector/convolution/outer_products.h"
#include "engines/vector/elementwise/element_loop.h"
#include "engines/vector/loop_nest.h"
#include "engines/vector/matrix/epilogue.h"
#include "engines/vector/matrix/packing.h"
#include "ops/elementwise/binary.h"
#include "ops/nn/sliding.h"

namespace graphmill::vector {
namespace {

// Deep, down and across. Those that the op lacks have a size of one.
using Axes = std::array<ImageAxis, 3>;

// The taps first, first + step and so on.
struct TapSet {
  int64_t first;
  int64_t count;
  int64_t step;
};

std::vector<TapSet> tap_sets(const ConvolutionNode& node, int from_end) {
  const int axis = static_cast<int>(node.weights_shape.size()) - 2 - from_end;
  if (axis < 0) return {{0, 1, 1}};
  const int64_t taps = node.weights_shape[axis + 2];
  if (!node.is_transposed()) return {{0, taps, 1}};
  const WindowAxis window = listed_window(node.conv.window, axis);
  const int64_t step = window.stride / std::gcd(window.stride, window.dilation);
  std::vector<TapSet> sets;
  for (int64_t last = taps - 1; last >= std::max<int64_t>(taps - step, 0); --last)
    sets.push_back({last, last / step + 1, -step});
  return sets;
}

// How many phases across are one convolution. Its lines have one more pixel, which short ones do not repay
// unless the filters are too few to fill a vector.
int64_t merged_phases(const ConvolutionNode& node) {
  if (!node.is_transposed() || node.conv.groups != 1) return 1;
  const int axis = static_cast<int>(node.weights_shape.size()) - 3;
  const WindowAxis window = listed_window(node.conv.window, axis);
  const Filters filters = node.filters();
  if (window.dilation != 1 || filters.width % window.stride != 0) return 1;
  return axis == 0 || filters.width == window.stride || filters.count % 16 != 0 ? window.stride : 1;
}

// One axis of a phase: its convolution, and the output positions first, first + step and so on that it gives.
struct PhaseAxis {
  ImageAxis window;
  int64_t first = 0;
  int64_t step = 1;
};

PhaseAxis transposed_phase(const ImageAxis& axis, const TapSet& taps) {
  const int64_t reach = taps.first * axis.dilation - axis.padding;
  const int64_t first = (reach % axis.stride + axis.stride) % axis.stride;
  return {{.input = axis.input,
           .output = divide_up(std::max<int64_t>(axis.output - first, 0), axis.stride),
           .window = taps.count,
           .dilation = -taps.step * axis.dilation / axis.stride,
           .padding = (reach - first) / axis.stride},
          first,
          axis.stride};
}

// The first pixel may start before the output does.
PhaseAxis merged_phase(const ImageAxis& axis) {
  const int64_t taps = axis.window / axis.stride;
  const int64_t skipped = axis.padding % axis.stride;
  return {{.input = axis.input,
           .output = divide_up(axis.output + skipped, axis.stride),
           .window = taps,
           .padding = taps - 1 - axis.padding / axis.stride},
          -skipped,
          axis.stride};
}

// Gives `pixels` outputs their bias and addend, for sums to be added to.
void start_sums(const Destination& destination, int64_t pixels, Workers& workers) {
  const int64_t channels = destination.stride;
  const ElementLoop add = element_loop_for(ops::add, ElementType::float32);
  for_each_range(workers, pixels, channels, [&](int64_t begin, int64_t end) {
    for (int64_t pixel = begin; pixel < end; ++pixel) {
      const Destination row = destination.at(pixel, 0);
      if (row.bias != nullptr && row.addend != nullptr) {
        add(std::array{Run{row.addend}, Run{row.bias}}.data(), row.output, channels);
      } else if (row.bias == nullptr && row.addend == nullptr) {
        std::fill_n(row.output, channels, 0.0F);
      } else if (row.addend != row.output) {
        std::copy_n(row.bias != nullptr ? row.bias : row.addend, channels, row.output);
      }
    }
  });
}

// Activates those sums, and hands them to the tail.
void finish_sums(const Destination& destination, int64_t pixels, Workers& workers) {
  const bool activates = destination.activation.kind != ActivationKind::none;
  if (!activates && destination.tail == nullptr) return;
  const int64_t channels = destination.stride;
  for_each_range(workers, pixels, 2 * channels, [&](int64_t begin, int64_t end) {
    const ExactSubnormals exact;
    float* sums = destination.at(begin, 0).output;
    const Run source = {.data = sums};
    if (activates)
      element_loop_for(destination.activation, ElementType::float32)(&source, sums, (end - begin) * channels);
    if (destination.tail != nullptr) destination.tail->finish(sums, channels, end - begin, channels);
  });
}

class SplitConvolutionKernel final : public Kernel {
 public:
  SplitConvolutionKernel(const ConvolutionNode& node, const MakeConvolver& make_convolver, Packer& packer)
      : node_(node),
        deep_taps_(node.weights_shape.size() == 5 ? node.weights_shape[2] : 1),
        merged_(merged_phases(node)) {
    for (const TapSet& down : tap_sets(node, 2)) {
      for (const TapSet& across : tap_sets(node, 1)) {
        Filters filters = node.filters();
        filters.count *= merged_;
        filters.height = down.count;
        filters.width = across.count;
        phases_.push_back({down, across, make_convolver(filters), packed_floats_});
        packed_floats_ += deep_taps_ * round_up(phases_.back().convolver->packed_floats(), line_floats);
        if (merged_ > 1) break;
      }
    }
    if (node.weights == nullptr) return;
    storage_ = packer.pack(packed_floats_ * sizeof(float), [&](void* memory) {
      std::vector<float> spare(element_count(node.weights_shape));
      pack(node.weights, spare.data(), static_cast<float*>(memory));
    });
  }

  // One phase's outputs, the convolver's own scratch, and for weights that change their two rearrangements.
  size_t scratch_bytes(const KernelContext& context) const override {
    const Axes axes = axes_of(context);
    const int64_t slices = context.output().shape[0] * axes[0].output;
    size_t bytes = 0;
    for (const Phase& phase : phases_) {
      const auto [down, across] = axes_of(phase, axes);
      // The convolver's needs do not always grow with the batch.
      for (int64_t batch = has_depth(context) ? 1 : slices;
           batch <= (has_depth(context) ? axes[0].output : slices); ++batch) {
        bytes = std::max(bytes, phase.convolver->scratch_bytes({batch, down.window, across.window},
                                                               context.workers->count()));
      }
    }
    return weight_scratch_bytes() + bias_bytes(context) + phase_bytes(context, axes) + bytes;
  }

  void run(KernelContext& context) const override {
    const Axes axes = axes_of(context);
    const int64_t channels = context.output().shape.back();
    const Destination whole = node_.op == &ops::conv_input_gradient
                                  ? Destination{context.output().as<float>(), channels}
                                  : destination_of(context, channels, node_.activation);
    const auto pack_input = [&](float* memory) {
      pack(context.input(weights_input).as<float>(),
           reinterpret_cast<float*>(context.scratch) + packed_floats_, memory);
    };
    float* packed = storage_ ? static_cast<float*>(storage_.get())
                             : pack_for_run(context, packed_floats_, context.scratch, pack_input);
    std::byte* scratch = context.scratch + weight_scratch_bytes();
    if (!is_interleaved(axes)) return run_phase(context, axes, phases_.front(), packed, whole, scratch);

    // Some outputs may be out of every tap's reach.
    const bool has_gaps = std::ssize(phases_) * merged_ / axes[1].stride < axes[2].stride;
    const int64_t pixels = context.output().size() / channels;
    if (has_gaps) start_sums(whole, pixels, *context.workers);
    auto* bias = whole.bias != nullptr ? reinterpret_cast<float*>(scratch) : nullptr;
    if (bias != nullptr) copy_rows({whole.bias, 0, channels}, merged_, bias, channels);
    scratch += bias_bytes(context);
    const Destination dense{reinterpret_cast<float*>(scratch), merged_ * channels, bias};
    for (const Phase& phase : phases_) {
      run_phase(context, axes, phase, packed, dense, scratch + phase_bytes(context, axes));
      interleave(context, axes, phase, dense.output, has_gaps ? nullptr : whole.tail);
    }
    if (has_gaps) finish_sums(whole, pixels, *context.workers);
  }

 private:
  static constexpr int64_t line_floats = buffer_alignment / sizeof(float);

  struct Phase {
    TapSet down;
    TapSet across;
    std::unique_ptr<Convolver> convolver;
    // Where its packed filters start. Those of the taps of the first axis follow each other.
    int64_t offset;

    int64_t offset_of(int64_t deep_tap) const {
      return offset + deep_tap * round_up(convolver->packed_floats(), line_floats);
    }
  };

  static bool has_depth(const KernelContext& context) { return context.output().rank() == 5; }

  bool is_interleaved(const Axes& axes) const {
    return node_.is_transposed() && (axes[1].stride > 1 || axes[2].stride > 1);
  }

  size_t weight_scratch_bytes() const {
    return storage_ ? 0 : align_up((packed_floats_ + element_count(node_.weights_shape)) * sizeof(float));
  }

  size_t bias_bytes(const KernelContext& context) const {
    return align_up(merged_ * context.output().shape.back() * sizeof(float));
  }

  size_t phase_bytes(const KernelContext& context, const Axes& axes) const {
    if (!is_interleaved(axes)) return 0;
    const Shape& shape = context.output().shape;
    return align_up(shape[0] * axes[0].output * divide_up(axes[1].output, axes[1].stride) *
                    (divide_up(axes[2].output, axes[2].stride) + 1) * merged_ * shape.back() * sizeof(float));
  }

  Axes axes_of(const KernelContext& context) const {
    const int rank = context.output().rank() - 2;
    Axes axes;
    for (int axis = 0; axis < rank; ++axis) {
      const int64_t input = context.input(0).shape[axis + 1];
      const int64_t output = context.output().shape[axis + 1];
      const int64_t taps = node_.weights_shape[axis + 2];
      const WindowAxis window =
          node_.op == &ops::conv_transpose
              ? transposed_window(context.attributes<ConvTransposeAttributes>(), axis, input, output, taps)
              : resolve_window(node_.conv.window, axis, node_.is_transposed() ? output : input, taps);
      axes[3 - rank + axis] = {input, output, taps, window.stride, window.dilation, window.pad_begin};
    }
    return axes;
  }

  std::pair<PhaseAxis, PhaseAxis> axes_of(const Phase& phase, const Axes& axes) const {
    if (!node_.is_transposed()) return {{axes[1]}, {axes[2]}};
    return {transposed_phase(axes[1], phase.down),
            merged_ > 1 ? merged_phase(axes[2]) : transposed_phase(axes[2], phase.across)};
  }

  void pack(const float* weights, float* spare, float* packed) const {
    for (const Phase& phase : phases_) {
      for (int64_t tap = 0; tap < deep_taps_; ++tap) {
        float* target = spare;
        for (int64_t member = 0; member < merged_; ++member) {
          TapSet across = phase.across;
          across.first -= merged_ - 1 - member;
          target = extract_filters(weights, phase.down, across, tap, target);
        }
        phase.convolver->pack(spare, packed + phase.offset_of(tap));
      }
    }
  }

  // Returns where they end.
  float* extract_filters(const float* weights, const TapSet& down, const TapSet& across, int64_t deep_tap,
                         float* target) const {
    const Filters all = node_.filters();
    const int64_t group_filters = all.count / all.groups;
    const int64_t channel_step = node_.is_transposed() ? group_filters : 1;
    for (int64_t filter = 0; filter < all.count; ++filter) {
      const int64_t member = node_.is_transposed() ? filter % group_filters : 0;
      const int64_t first = (filter - member) * all.channels + member;
      for (int64_t channel = 0; channel < all.channels; ++channel) {
        const float* plane =
            weights + ((first + channel * channel_step) * deep_taps_ + deep_tap) * all.taps();
        for (int64_t row = 0; row < down.count; ++row) {
          const float* line = plane + (down.first + row * down.step) * all.width + across.first;
          for (int64_t column = 0; column < across.count; ++column) *target++ = line[column * across.step];
        }
      }
    }
    return target;
  }

  void run_phase(const KernelContext& context, const Axes& axes, const Phase& phase, const float* packed,
                 const Destination& destination, std::byte* scratch) const {
    const auto [down, across] = axes_of(phase, axes);
    const int64_t images = context.output().shape[0];
    const int64_t pixels = down.window.output * across.window.output;
    if (pixels == 0) return;
    const float* input = context.input(0).as<float>();
    Workers& workers = *context.workers;
    ImageGeometry geometry{images, down.window, across.window};
    if (!has_depth(context))
      return phase.convolver->run(geometry, packed + phase.offset, input, destination, scratch, workers);

    const ImageAxis& deep = axes[0];
    const int64_t slice_floats = axes[1].input * axes[2].input * context.input(0).shape.back();
    start_sums(destination, images * deep.output * pixels, workers);
    // The windows stand on the outputs, or if transposed on the inputs, and their taps reach the others.
    const bool is_transposed = node_.is_transposed();
    const int64_t places = is_transposed ? deep.input : deep.output;
    const int64_t reachable = is_transposed ? deep.output : deep.input;
    for (int64_t pass = 0; pass < images * deep_taps_; ++pass) {
      const int64_t image = pass / deep_taps_;
      const int64_t tap = pass % deep_taps_;
      for (int64_t place = 0; place < places;) {
        const int64_t reached = deep.source(place, tap);
        const bool is_inside = reached >= 0 && reached < reachable;
        geometry.batch = is_inside && deep.stride == 1 ? std::min(places - place, reachable - reached) : 1;
        if (is_inside) {
          const int64_t from = image * deep.input + (is_transposed ? place : reached);
          const int64_t to = image * deep.output + (is_transposed ? reached : place);
          float* sums = destination.at(to * pixels, 0).output;
          phase.convolver->run(geometry, packed + phase.offset_of(tap), input + from * slice_floats,
                               {.output = sums, .stride = destination.stride, .addend = sums}, scratch,
                               workers);
        }
        place += geometry.batch;
      }
    }
    finish_sums(destination, images * deep.output * pixels, workers);
  }

  void interleave(const KernelContext& context, const Axes& axes, const Phase& phase, const float* dense,
                  const Tail* tail) const {
    const std::pair<PhaseAxis, PhaseAxis> both = axes_of(phase, axes);
    const PhaseAxis& down = both.first;
    const PhaseAxis& across = both.second;
    const TensorView& output = context.output();
    const int64_t channels = output.shape.back();
    const int64_t line_size = across.window.output * merged_ * channels;
    for_each_range(*context.workers, output.shape[0] * axes[0].output * down.window.output, line_size,
                   [&](int64_t begin, int64_t end) {
                     for (int64_t line = begin; line < end; ++line) {
                       const int64_t row = line / down.window.output * axes[1].output + down.first +
                                           line % down.window.output * down.step;
                       const float* source = dense + line * line_size;
                       float* target = output.as<float>() + row * axes[2].output * channels;
                       if (merged_ > 1) {
                         std::copy_n(source - across.first * channels, axes[2].output * channels, target);
                         if (tail != nullptr) tail->finish(target, channels, axes[2].output, channels);
                       } else if (across.window.output > 0) {
                         target += across.first * channels;
                         copy_rows({source, channels, channels}, across.window.output, target,
                                   across.step * channels);
                         if (tail != nullptr)
                           tail->finish(target, across.step * channels, across.window.output, channels);
                       }
                     }
                   });
  }

  // Its weights are only for the constructor.
  ConvolutionNode node_;
  int64_t deep_taps_;
  int64_t merged_;
  std::vector<Phase> phases_;
  int64_t packed_floats_ = 0;
  // Null for weights that change.
  std::shared_ptr<void> storage_;
};

}  // namespace

bool ConvolutionNode::is_pointwise_on(int axis) const {
  if (is_transposed() || weights_shape.size() != 5 || weights_shape[axis + 2] != 1) return false;
  const WindowAxis window = listed_window(conv.window, axis);
  return window.stride == 1 && window.pad_begin == 0 && window.pad_end == 0;
}

std::unique_ptr<Kernel> make_split_convolution(const ConvolutionNode& node,
                                               const MakeConvolver& make_convolver, Packer& packer) {
  return std::make_unique<SplitConvolutionKernel>(node, make_convolver, packer);
}

}  // namespace graphmill::vector
