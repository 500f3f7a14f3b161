// Offers channels-last convolutions with constant weights, and chooses among the methods.
#include "ops/convolution.h"

#include "engines/vector/matrix/convolver.h"
#include "engines/vector/matrix/epilogue.h"
#include "engines/vector/offers.h"

namespace graphmill::vector {
namespace {

class ConvolutionKernel final : public Kernel {
 public:
  ConvolutionKernel(FusedConvAttributes attributes, std::unique_ptr<Convolver> convolver)
      : attributes_(std::move(attributes)), convolver_(std::move(convolver)) {}

  size_t scratch_bytes(const KernelContext& context) const override {
    return convolver_->scratch_bytes(geometry_of(context), context.workers->count());
  }

  void run(KernelContext& context) const override {
    convolver_->run(geometry_of(context), context.input(0).as<float>(),
                    destination_of(context, context.output().shape.back(), attributes_.activation),
                    context.scratch, *context.workers);
  }

 private:
  ImageGeometry geometry_of(const KernelContext& context) const {
    const auto axis = [&](int index) {
      const int64_t size = context.input(0).shape[index + 1];
      const int64_t taps = context.input(weights_input).shape[index + 2];
      const WindowAxis window = resolve_window(attributes_.conv.window, index, size, taps);
      return ImageAxis{
          size, context.output().shape[index + 1], taps, window.stride, window.dilation, window.pad_begin};
    };
    const int64_t batch = context.output().shape[0];
    return context.output().rank() == 3 ? ImageGeometry{batch, {}, axis(0)}
                                        : ImageGeometry{batch, axis(0), axis(1)};
  }

  FusedConvAttributes attributes_;
  std::unique_ptr<Convolver> convolver_;
};

bool all_ones(const Shape& values) {
  return std::ranges::all_of(values, [](int64_t value) { return value == 1; });
}

// Alone, such a group would leave most of a panel's lanes or sums unused.
bool has_narrow_groups(const Filters& filters) {
  return filters.groups > 1 && filters.count == filters.groups * filters.channels &&
         8 % filters.channels == 0;
}

// The tile size with which Winograd's method is fastest, or 0 where it does not beat the direct one. It saves
// multiplications, but adds transforms and has more weights to read, which a small image cannot repay.
int choose_winograd_tile(const Filters& filters, const Window& window, const TensorType& output) {
  if (filters.groups != 1 || filters.height != 3 || filters.width != 3) return 0;
  if (!all_ones(window.strides) || !all_ones(window.dilations)) return 0;
  if (filters.channels < 16 || filters.count < 16) return 0;
  // Networks widen as their images shrink, so the channels hint at a size that is not known yet.
  const int64_t likely_size = filters.channels >= 512 ? 8 : 16;
  const auto size = [&](int axis) {
    return output.shape && output.dim(axis).is_constant() ? output.dim(axis).value() : likely_size;
  };
  // In multiplications for each pair of channels. Reading a weight from memory takes as long as about ten.
  const auto cost = [](int64_t rows, int64_t weights) { return std::max<int64_t>(rows, 10) * weights; };
  const auto tiled_cost = [&](int64_t tile) {
    return cost(divide_up(size(1), tile) * divide_up(size(2), tile), (tile + 2) * (tile + 2));
  };
  const int tile = tiled_cost(4) < tiled_cost(2) ? 4 : 2;
  return 4 * tiled_cost(tile) < 3 * cost(size(1) * size(2), 9) ? tile : 0;
}

}  // namespace

void offer_convolution(const Node& node, std::vector<Offer>& offers) {
  if (!node.is(ops::conv) && !node.is(ops::fused_conv)) return;
  const FusedConvAttributes attributes = node.is(ops::conv)
                                             ? FusedConvAttributes{node.attributes<ConvAttributes>()}
                                             : node.attributes<FusedConvAttributes>();
  const Tensor* weights = node.input(weights_input).constant();
  if (!attributes.conv.window.channels_last || weights == nullptr) return;
  if (weights->type != ElementType::float32 || weights->size() == 0) return;
  if (weights->rank() != 3 && weights->rank() != 4) return;

  const Shape& shape = weights->shape;
  const Filters filters{
      weights->as<float>(),  shape[0], shape[1], weights->rank() == 4 ? shape[2] : 1, shape.back(),
      attributes.conv.groups};
  const auto add_offer = [&](std::string_view family, double cost, auto make_convolver) {
    offers.push_back({family, cost, input_bit(residual_input), input_bit(weights_input), [=](Packer& packer) {
                        return std::make_unique<ConvolutionKernel>(attributes,
                                                                   make_convolver(filters, packer));
                      }});
  };
  add_offer("convolution", vector_cost, make_direct_convolver);
  if (has_narrow_groups(filters)) {
    add_offer("depthwise", vector_cost / 2, make_depthwise_convolver);
  }
  if (const int tile = choose_winograd_tile(filters, attributes.conv.window, node.output().type());
      tile != 0) {
    add_offer("winograd", vector_cost / 2, [tile](const Filters& all, Packer& packer) {
      return make_winograd_convolver(all, tile, packer);
    });
  }
}

}  // namespace graphmill::vector
