// Offers channels-last convolutions, and chooses among the methods. Weights that change are packed on each
// run.
#include "ops/nn/convolution.h"

#include "engines/vector/amx.h"
#include "engines/vector/convolution/conv_chain.h"
#include "engines/vector/convolution/line_winograd.h"
#include "engines/vector/convolution/split_convolution.h"
#include "engines/vector/matrix/epilogue.h"
#include "engines/vector/offers.h"

namespace graphmill::vector {
namespace {

class ConvolutionKernel final : public Kernel {
 public:
  ConvolutionKernel(const ConvolutionNode& node, std::unique_ptr<Convolver> convolver, Packer& packer)
      : attributes_{node.conv, node.activation}, convolver_(std::move(convolver)) {
    const size_t bytes = convolver_->packed_floats() * sizeof(float);
    if (node.weights == nullptr) {
      weight_scratch_bytes_ = align_up(bytes);
    } else {
      storage_ = packer.pack(
          bytes, [&](void* memory) { convolver_->pack(node.weights, static_cast<float*>(memory)); });
    }
  }

  size_t scratch_bytes(const KernelContext& context) const override {
    return weight_scratch_bytes_ + convolver_->scratch_bytes(geometry_of(context), context.workers->count());
  }

  void run(KernelContext& context) const override {
    auto* packed = static_cast<float*>(storage_ ? storage_.get() : context.scratch);
    if (!storage_) convolver_->pack(context.input(weights_input).as<float>(), packed);
    convolver_->run(geometry_of(context), packed, context.input(0).as<float>(),
                    destination_of(context, context.output().shape.back(), attributes_.activation),
                    context.scratch + weight_scratch_bytes_, *context.workers);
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
  // Null for weights that change.
  std::shared_ptr<void> storage_;
  size_t weight_scratch_bytes_ = 0;
};

bool all_ones(const Shape& values) {
  return std::ranges::all_of(values, [](int64_t value) { return value == 1; });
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
  // In multiplications for each pair of channels. Reading a weight from memory takes as long as about ten, or
  // nearly thirty on the server cores that have AMX.
  const int64_t reading = has_amx() ? 28 : 10;
  const bool has_batch = output.has_rank(4) && output.dim(0).is_constant();
  const int64_t batch = has_batch ? std::clamp<int64_t>(output.dim(0).value(), 1, reading) : 1;
  const auto cost = [&](int64_t rows, int64_t weights) {
    return std::max<int64_t>(batch * rows, reading) * weights;
  };
  const auto tiled_cost = [&](int64_t tile) {
    return cost(divide_up(size(-3), tile) * divide_up(size(-2), tile), (tile + 2) * (tile + 2));
  };
  const int tile = tiled_cost(4) < tiled_cost(2) ? 4 : 2;
  return 4 * tiled_cost(tile) < 3 * cost(size(-3) * size(-2), 9) ? tile : 0;
}

// Where a size is not known yet, the convolver decides on each run.
bool may_gain_from_line_winograd(const ConvolutionNode& node, const TensorType& output) {
  const Filters filters = node.filters();
  if (node.is_transposed() || node.weights_shape.size() == 5) return false;
  if (!suits_line_winograd(filters) || !all_ones(node.conv.window.strides)) return false;
  const std::optional<Shape> shape = output.constant_shape();
  if (!shape) return true;
  const int64_t length = shape->end()[filters.height > 1 ? -3 : -2];
  return length > 0 && line_winograd_pays(filters, element_count(*shape) / filters.count / length, length);
}

std::optional<ConvolutionNode> describe_convolution(const Node& node) {
  FusedConvAttributes attributes;
  if (node.is(ops::conv) || node.is(ops::conv_input_gradient)) {
    attributes.conv = node.attributes<ConvAttributes>();
  } else if (node.is(ops::conv_transpose)) {
    attributes.conv = node.attributes<ConvTransposeAttributes>().conv;
  } else if (node.is(ops::fused_conv)) {
    attributes = node.attributes<FusedConvAttributes>();
  } else {
    return std::nullopt;
  }
  const Value& weights = node.input(weights_input);
  const std::optional<Shape> shape = weights.type().constant_shape();
  if (!attributes.conv.window.channels_last || weights.type().element != ElementType::float32)
    return std::nullopt;
  if (!shape || element_count(*shape) == 0 || shape->size() > 5) return std::nullopt;
  return ConvolutionNode{&node.op(), attributes.conv, attributes.activation, *shape,
                         weights.constant() != nullptr ? weights.constant()->as<float>() : nullptr};
}

}  // namespace

void offer_convolution(const Node& node, std::vector<Offer>& offers) {
  offer_conv_chain(node, offers);
  const std::optional<ConvolutionNode> found = describe_convolution(node);
  if (!found) return;
  const Filters filters = found->filters();
  const bool is_constant = found->weights != nullptr;
  const auto add_offer = [&](std::string_view family, double cost, const MakeConvolver& make_convolver) {
    const auto build = [conv = *found, make_convolver](Packer& packer) -> std::unique_ptr<Kernel> {
      if (conv.is_transposed() || conv.weights_shape.size() == 5)
        return make_split_convolution(conv, make_convolver, packer);
      return std::make_unique<ConvolutionKernel>(conv, make_convolver(conv.filters()), packer);
    };
    offers.push_back({.family = family,
                      .cost = cost,
                      .in_place_inputs = input_bit(residual_input),
                      .packed_inputs = is_constant ? input_bit(weights_input) : 0,
                      .build = build});
  };
  if (has_amx()) {
    add_offer("convolution", vector_cost, make_amx_convolver);
    offers.back().extension = amx_extension;
    offers.back().can_be_chained = found->conv.groups == 1;
  }
  add_offer("convolution", vector_cost, make_direct_convolver);
  offers.back().can_be_chained = found->conv.groups == 1;
  if (has_narrow_groups(filters)) {
    add_offer("depthwise", vector_cost / 2, make_depthwise_convolver);
    offers.back().can_be_chained = found->conv.groups != 1;
  }
  // Winograd's rounding blurs exact zeros and ties, which in training decide where the gradients of ReLU and
  // max pooling go.
  if (!is_constant && !node.is(ops::conv_input_gradient)) return;
  if (may_gain_from_line_winograd(*found, node.output().type()))
    add_offer("winograd", vector_cost / 2, make_line_winograd_convolver);
  if (const int tile = choose_winograd_tile(filters, found->conv.window, node.output().type()); tile != 0)
    add_offer("winograd", vector_cost / 2,
              [tile](const Filters& all) { return make_winograd_convolver(all, tile); });
}

}  // namespace graphmill::vector
