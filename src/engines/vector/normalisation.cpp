// The "softmax" and "normalisation" families, for float32.
#include "ops/nn/normalisation.h"

#include <algorithm>
#include <cmath>

#include "engines/vector/normalisation_loops.h"
#include "engines/vector/simple_offer.h"
#include "ops/common/type_rules.h"

namespace graphmill::vector {
namespace {

// About how many additions an element takes in softmax or LayerNorm.
constexpr int64_t element_cost = 4;

class SoftmaxKernel final : public Kernel {
 public:
  void run(KernelContext& context) const override {
    const auto& attributes = context.attributes<SoftmaxAttributes>();
    const TensorView& input = context.input(0);
    const int axis = normalise_axis(attributes.axis, input.rank());
    const AxisSplit split(input.shape, axis, axis + 1);
    const float* source = input.as<float>();
    float* target = context.output().as<float>();
    if (split.inner == 1) {
      for_each_range(
          *context.workers, split.outer, split.middle * element_cost, [&](int64_t begin, int64_t end) {
            const int64_t offset = begin * split.middle;
            softmax_rows(source + offset, target + offset, end - begin, split.middle, attributes.logarithm);
          });
      return;
    }
    for_each_column_group(*context.workers, split, element_cost,
                          [&](int64_t outer, int64_t column, int64_t columns) {
                            const int64_t offset = outer * split.middle * split.inner + column;
                            softmax_columns(source + offset, target + offset, split.middle, columns,
                                            split.inner, attributes.logarithm);
                          });
  }
};

// LayerNorm's scale or bias. Over the normalised axes it either has the input's sizes or is one element.
class RowParameter {
 public:
  RowParameter(const KernelContext& context, int index, int normalised_axes, const float& if_absent)
      : shape_(context.has_input(index) ? context.input(index).shape : Shape()),
        data_(context.has_input(index) ? context.input(index).as<float>() : &if_absent),
        repeats_(element_count(std::span(shape_).last(std::min<size_t>(normalised_axes, shape_.size()))) ==
                 1) {}

  const Shape& shape() const { return shape_; }
  Run at(int64_t offset) const { return {data_ + offset, repeats_}; }

 private:
  Shape shape_;
  const float* data_;
  bool repeats_;
};

class LayerNormKernel final : public Kernel {
 public:
  void run(KernelContext& context) const override {
    static constexpr float neutral_scale = 1;
    // Adding +0 would turn -0 into +0.
    static constexpr float neutral_bias = -0.F;
    const auto& attributes = context.attributes<NormAttributes>();
    const TensorView& input = context.input(0);
    const int axis = normalise_axis(attributes.axis, input.rank());
    const AxisSplit split(input.shape, axis, input.rank());
    const RowParameter scale(context, 1, input.rank() - axis, neutral_scale);
    const RowParameter bias(context, 2, input.rank() - axis, neutral_bias);
    const LoopNest rows = broadcast_loops(input.shape, axis, std::array{&scale.shape(), &bias.shape()});
    for_each_range(*context.workers, split.outer, split.middle * element_cost,
                   [&](int64_t begin, int64_t end) {
                     for (int64_t row = begin; row < end; ++row) {
                       const Offsets offsets = rows.offsets_at(row);
                       layer_norm_row(input.as<float>() + row * split.middle, scale.at(offsets[0]),
                                      bias.at(offsets[1]), attributes.epsilon,
                                      context.output().as<float>() + row * split.middle, split.middle);
                     }
                   });
  }
};

class BatchNormKernel final : public Kernel {
 public:
  size_t scratch_bytes(const KernelContext& context) const override { return context.input(1).bytes(); }

  void run(KernelContext& context) const override {
    const auto& attributes = context.attributes<NormAttributes>();
    const TensorView& input = context.input(0);
    const int axis = normalise_axis(attributes.axis, input.rank());
    const float* scale = context.input(1).as<float>();
    const float* variance = context.input(4).as<float>();
    auto* factors = reinterpret_cast<float*>(context.scratch);
    for (int64_t channel = 0; channel < input.shape[axis]; ++channel) {
      factors[channel] = scale[channel] / std::sqrt(variance[channel] + attributes.epsilon);
    }

    Shape along_axis(input.rank() - axis, 1);
    along_axis[0] = input.shape[axis];
    const TensorView mean{ElementType::float32, along_axis, context.input(3).data};
    const TensorView factor{ElementType::float32, along_axis, factors};
    const TensorView bias{ElementType::float32, along_axis, context.input(2).data};
    for_each_broadcast_run(*context.workers, std::array{&input, &mean, &factor, &bias}, context.output(),
                           batch_norm_run);
  }
};

bool suits_rows(const Node& node, int parameter) {
  if (!node.has_input(parameter)) return true;
  const TensorType& input = node.input(0).type();
  const TensorType& type = node.input(parameter).type();
  if (!input.shape || !type.shape) return false;
  const int normalised_axes =
      input.rank() - normalise_axis(node.attributes<NormAttributes>().axis, input.rank());
  bool is_one_element = true;
  bool is_whole_row = true;
  for (int from_end = 1; from_end <= normalised_axes; ++from_end) {
    const Dim size = from_end <= type.rank() ? type.dim(-from_end) : Dim(1);
    is_one_element = is_one_element && size == 1;
    is_whole_row = is_whole_row && size == input.dim(-from_end);
  }
  return is_one_element || is_whole_row;
}

bool reads_only_float32(const Node& node) {
  return std::ranges::all_of(node.inputs(),
                             [](const Value* input) { return input == nullptr || is_float32(*input); });
}

}  // namespace

void offer_softmax(const Node& node, std::vector<Offer>& offers) {
  if (node.is(ops::softmax) && reads_only_float32(node)) {
    offers.push_back(simple_offer<SoftmaxKernel>("softmax", input_bit(0)));
  }
}

void offer_normalisation(const Node& node, std::vector<Offer>& offers) {
  constexpr std::string_view family = "normalisation";
  if (node.is(ops::batch_norm) && reads_only_float32(node)) {
    offers.push_back(simple_offer<BatchNormKernel>(family, input_bit(0)));
  } else if (node.is(ops::layer_norm) && reads_only_float32(node) && suits_rows(node, 1) &&
             suits_rows(node, 2)) {
    offers.push_back(simple_offer<LayerNormKernel>(family, input_bit(0)));
  }
}

}  // namespace graphmill::vector
