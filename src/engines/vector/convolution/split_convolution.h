// Convolutions that are cut into ordinary two-dimensional ones: those over three axes, and transposed ones.
#pragma once

#include "engines/vector/convolution/convolver.h"
#include "ops/nn/convolution.h"

namespace graphmill::vector {

// Any of the convolution ops, with channels last.
struct ConvolutionNode {
  const Op* op;
  ConvAttributes conv;
  Activation activation;
  Shape weights_shape;
  // Null unless they are constant.
  const float* weights;

  bool is_transposed() const { return op == &ops::conv_transpose || op == &ops::conv_input_gradient; }
  // Whether the op has three axes, and takes each pixel of that one as it is.
  bool is_pointwise_on(int axis) const;
  // Such an op is a 2-D one: on a batch of frames, or on images whose rows are whole frames.
  bool works_within_frames() const { return is_pointwise_on(0); }
  bool works_between_frames() const {
    return !is_pointwise_on(0) && is_pointwise_on(1) && is_pointwise_on(2);
  }
  bool must_be_split() const {
    return is_transposed() ||
           (weights_shape.size() == 5 && !works_within_frames() && !works_between_frames());
  }
  // Over the last two axes, and as an ordinary convolution would have them.
  Filters filters() const {
    if (works_between_frames()) return {weights_shape[0], weights_shape[1], weights_shape[2], 1, conv.groups};
    const int64_t height = weights_shape.size() > 3 ? weights_shape.end()[-2] : 1;
    if (!is_transposed())
      return {weights_shape[0], weights_shape[1], height, weights_shape.back(), conv.groups};
    return {weights_shape[1] * conv.groups, weights_shape[0] / conv.groups, height, weights_shape.back(),
            conv.groups};
  }
};

using MakeConvolver = std::function<std::unique_ptr<Convolver>(const Filters&)>;

std::unique_ptr<Kernel> make_split_convolution(const ConvolutionNode& node,
                                               const MakeConvolver& make_convolver, Packer& packer);

}  // namespace graphmill::vector
