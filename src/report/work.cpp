#include "report/work.h"

#include <algorithm>
#include <unordered_map>

#include "ops/elementwise/fused_elementwise.h"
#include "ops/indexing/indexing.h"
#include "ops/linalg/matmul.h"
#include "ops/nn/attention.h"
#include "ops/nn/conv_chain.h"
#include "ops/nn/gradients.h"
#include "ops/nn/normalisation.h"
#include "ops/nn/pooling.h"
#include "ops/nn/recurrent.h"
#include "ops/quantised/integer_matmul.h"
#include "ops/reduction/reduction.h"
#include "ops/shape/movement.h"
#include "ops/shape/shape.h"

namespace graphmill {
namespace {

double elements(const TensorView& tensor) {
  return static_cast<double>(tensor.size());
}

// The elements of one slice along the first axis.
double row_elements(const TensorView& tensor) {
  return static_cast<double>(element_count(std::span(tensor.shape).subspan(1)));
}

double convolution(const KernelContext& step) {
  return 2 * elements(step.output()) * row_elements(step.input(1));
}

double chained_convolutions(const KernelContext& step) {
  const std::vector<Shape> shapes = chained_shapes(step);
  double flops = 0;
  for (size_t layer = 0; layer < shapes.size(); ++layer)
    flops += 2 * static_cast<double>(element_count(shapes[layer])) *
             row_elements(step.input(chain_weights_input(layer)));
  return flops;
}

double transposed_convolution(const KernelContext& step) {
  return 2 * elements(step.input(0)) * row_elements(step.input(1));
}

double filter_gradient(const KernelContext& step) {
  const auto channels = static_cast<double>(step.output().shape.back());
  return 2 * elements(step.input(1)) * elements(step.output()) / std::max(channels, 1.0);
}

double dense(const KernelContext& step) {
  return 2 * elements(step.output()) * static_cast<double>(step.input(0).shape.back());
}

double product(const KernelContext& step) {
  const Shape& left = step.input(0).shape;
  const int64_t depth = left[left.size() - (step.attributes<MatMulAttributes>().transpose_left ? 2 : 1)];
  return 2 * elements(step.output()) * static_cast<double>(depth);
}

double attention(const KernelContext& step) {
  const auto& attributes = step.attributes<AttentionAttributes>();
  const Shape& keys = step.input(1).shape;
  const Shape& output = step.output().shape;
  const double scores = static_cast<double>(output[0] * output[1] * attributes.heads) *
                        static_cast<double>(keys[keys.size() - 2]);
  return scores * static_cast<double>((2 * (attributes.head_size + attributes.value_head_size)) + 5);
}

double recurrence(const KernelContext& step) {
  return 2 * elements(step.input(recurrent_input::projections)) *
         (row_elements(step.input(recurrent_input::weights)) + 1);
}

double pooling(const KernelContext& step) {
  return elements(step.output()) * static_cast<double>(element_count(step.attributes<PoolAttributes>().taps));
}

double fused_region(const KernelContext& step) {
  return elements(step.output()) *
         static_cast<double>(step.attributes<FusedElementwiseAttributes>().instructions.size());
}

template <int Count>
double for_each_element(const KernelContext& step) {
  return Count * elements(step.input(0));
}

double flops_of(const Op& op, const KernelContext& step) {
  // A product's bias and activation are left out, as is usual.
  static const std::unordered_map<const Op*, double (*)(const KernelContext&)> counters = {
      {&ops::conv, convolution},
      {&ops::fused_conv, convolution},
      {&ops::conv_chain, chained_convolutions},
      {&ops::integer_conv, convolution},
      {&ops::conv_transpose, transposed_convolution},
      {&ops::conv_input_gradient, transposed_convolution},
      {&ops::conv_filter_gradient, filter_gradient},
      {&ops::mat_mul, product},
      {&ops::dense, dense},
      {&ops::integer_dense, dense},
      {&ops::block_dense, dense},
      {&ops::attention, attention},
      {&ops::recur, recurrence},
      {&ops::max_pool, pooling},
      {&ops::average_pool, pooling},
      {&ops::fused_elementwise, fused_region},
      {&ops::reduce, for_each_element<1>},
      {&ops::arg_reduce, for_each_element<1>},
      {&ops::cum_sum, for_each_element<1>},
      {&ops::sum_to_shape, for_each_element<1>},
      {&ops::batch_norm, for_each_element<2>},
      {&ops::softmax, for_each_element<5>},
      {&ops::layer_norm, for_each_element<7>},
  };
  const auto counter = counters.find(&op);
  if (counter != counters.end()) return counter->second(step);
  return op.is_elementwise && is_float(step.output().type) ? elements(step.output()) : 0;
}

// These read no more of their first input than they write.
bool picks_elements(const Op& op) {
  return &op == &ops::gather || &op == &ops::gather_elements || &op == &ops::gather_nd ||
         &op == &ops::slice || &op == &ops::shape_of;
}

}  // namespace

Work work_of(const Step& step, const KernelContext& context) {
  if (!step.kernel) return {};
  size_t written = 0;
  for (const TensorView& output : context.outputs) written += output.bytes();
  size_t read = 0;
  for (int index = 0; index < context.input_count(); ++index) {
    if (!context.has_input(index)) continue;
    const auto earlier = context.inputs.first(std::min(index, max_fused_values));
    if (std::ranges::count(earlier, context.inputs[index]) > 0) continue;
    const size_t bytes = context.input(index).bytes();
    read += index == 0 && picks_elements(*step.op) ? std::min(bytes, written) : bytes;
  }
  return {flops_of(*step.op, context), static_cast<double>(read + written)};
}

}  // namespace graphmill
