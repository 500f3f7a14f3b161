// Softmax and the normalisation layers.
#include "ops/nn/normalisation.h"

#include "import/onnx/converters.h"
#include "import/onnx/data_types.h"
#include "import/onnx/layout_pieces.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/indexing/indexing.h"

namespace graphmill::onnx {
namespace {

template <bool logarithm>
Value* softmax(NodeContext& node, Value* x, int64_t axis) {
  return node.add(ops::softmax, {x}, SoftmaxAttributes{axis, logarithm});
}

Value* hardmax(NodeContext& node, Value* x, int64_t axis) {
  Value* winners = node.add(ops::arg_reduce, {x}, ArgReduceAttributes{.axis = axis, .keep_dims = false});
  Value* off_and_on = node.constant(Tensor::from_integers(element_of(x), {2}, {0, 1}));
  return node.add(ops::one_hot, {winners, size_on(node, x, axis), off_and_on}, AxisAttributes{axis});
}

// Before opset 13, these ops took all axes from `axis` on as one.
template <Value* (*apply)(NodeContext&, Value*, int64_t)>
Value* over_axis(NodeContext& node) {
  Value* x = node.input(0);
  if (node.opset() >= 13) return apply(node, x, node.integer("axis", -1));
  const int64_t axis = node.integer("axis", 1);
  if (axis == -1 || (x->type().shape && axis == rank_of(x) - 1)) return apply(node, x, axis);
  Value* matrix = node.add(ops::flatten, {x}, AxisAttributes{axis});
  return reshape(node, apply(node, matrix, 1), {node.add(ops::shape_of, {x})});
}

float read_epsilon(NodeContext& node) {
  return node.real("epsilon", 1e-5F);
}

// Statistics are kept in float32 or better, whichever type the model asks for.
ElementType read_stash_type(NodeContext& node) {
  return element_type_of(node.integer("stash_type", data_type_named("float")));
}

Value* mean_square(NodeContext& node, Value* x, Value* axes) {
  return reduce(node, Reduction::mean, node.add(ops::mul, {x, x}), axes);
}

Value* deviation(NodeContext& node, Value* variance) {
  return node.add(ops::sqrt, {node.add(ops::add, {variance, scalar(node, read_epsilon(node), variance)})});
}

// Inputs 1 and 2 are the scale and the bias, whose first axis is x's second.
Value* scale_and_shift(NodeContext& node, Value* x) {
  Value* scaled = node.add(ops::mul, {x, align_at(node, cast(node, node.input(1), element_of(x)), 1, x)});
  return node.add(ops::add, {scaled, align_at(node, cast(node, node.input(2), element_of(x)), 1, x)});
}

// Normalises by the batch's own statistics, and moves the running ones towards them.
Value* training_batch_norm(NodeContext& node, Value* x) {
  x = widen(node, x);
  Shape axes = node.flag("spatial", true) ? counting(2, rank_of(x)) : Shape{};
  axes.push_back(0);
  Value* mean = reduce(node, Reduction::mean, x, list(node, axes));
  Value* centred = node.add(ops::sub, {x, mean});
  Value* variance = mean_square(node, centred, list(node, axes));
  const double momentum = node.real("momentum", 0.9F);
  for (const int index : {1, 2}) {
    Value* running = node.input(2 + index);
    Value* present = reshape(node, index == 1 ? mean : variance, {node.add(ops::shape_of, {running})});
    Value* kept = node.add(ops::mul, {cast(node, running, element_of(x)), scalar(node, momentum, x)});
    Value* moved = node.add(ops::add, {kept, node.add(ops::mul, {present, scalar(node, 1 - momentum, x)})});
    node.set_output(index, cast(node, moved, element_of(running)));
    node.set_output(2 + index, cast(node, present, element_of(running)));
  }
  return cast(node, scale_and_shift(node, node.add(ops::div, {centred, deviation(node, variance)})),
              element_of(node.input(0)));
}

Value* normalise_channels(NodeContext& node, Value* x) {
  // Before opset 14, it is the statistics among the outputs that mark training.
  const bool is_test = node.flag("is_test");
  if (node.flag("training_mode") || (node.has_output(1) && !is_test)) return training_batch_norm(node, x);
  node.ignore("momentum");
  if (node.flag("spatial", true) || node.input(1)->type().has_rank(1)) {
    return node.add(ops::batch_norm, {x, node.input(1), node.input(2), node.input(3), node.input(4)},
                    NormAttributes{1, read_epsilon(node)});
  }
  Value* centred = node.add(ops::sub, {x, node.input(3)});
  return scale_and_shift(node, node.add(ops::div, {centred, deviation(node, node.input(4))}));
}

// A vector is a batch with one channel.
Value* batch_norm(NodeContext& node) {
  Value* x = node.input(0);
  if (!x->type().has_rank(1)) return normalise_channels(node, x);
  return drop_axes(node, normalise_channels(node, insert_axes(node, x, {1})), {1});
}

Value* instance_norm(NodeContext& node) {
  return scale_and_shift(node,
                         node.add(ops::layer_norm, {node.input(0)}, NormAttributes{2, read_epsilon(node)}));
}

Value* group_norm(NodeContext& node) {
  read_stash_type(node);
  Value* x = node.input(0);
  const int64_t count = node.integer("num_groups");
  if (count < 1) fail(ErrorKind::bad_model, "num_groups must be positive, but is {}", count);
  Value* group_size = node.add(ops::div, {size_on(node, x, 1), list(node, {count})});
  Value* area = list(node, {1});
  for (int axis = 2; axis < rank_of(x); ++axis) area = node.add(ops::mul, {area, size_on(node, x, axis)});
  Value* groups = reshape(node, x, {size_on(node, x, 0), list(node, {count}), group_size, area});
  groups = node.add(ops::layer_norm, {groups}, NormAttributes{2, read_epsilon(node)});
  Value* shape = node.add(ops::shape_of, {x});
  // Before opset 21, scale and bias had an entry for each group, not for each channel.
  if (node.opset() < 21) return reshape(node, scale_and_shift(node, groups), {shape});
  return scale_and_shift(node, reshape(node, groups, {shape}));
}

Value* layer_norm(NodeContext& node) {
  const int64_t axis = node.integer("axis", -1);
  const ElementType stash_type = read_stash_type(node);
  if (node.needs_output(1) || node.needs_output(2)) {
    Value* x = widen(node, node.input(0));
    Value* axes = axes_from(node, x, axis);
    Value* mean = reduce(node, Reduction::mean, x, axes);
    Value* variance = mean_square(node, node.add(ops::sub, {x, mean}), axes);
    node.set_output(1, cast(node, mean, stash_type));
    node.set_output(2, cast(node, node.add(ops::reciprocal, {deviation(node, variance)}), stash_type));
  }
  return node.add(ops::layer_norm, node.inputs(), NormAttributes{axis, read_epsilon(node)});
}

Value* rms_norm(NodeContext& node) {
  read_stash_type(node);
  Value* x = widen(node, node.input(0));
  Value* scale = node.input(1);
  Value* square = mean_square(node, x, axes_from(node, x, node.integer("axis", -1)));
  Value* normalised = node.add(ops::div, {x, deviation(node, square)});
  return node.add(ops::mul, {cast(node, normalised, element_of(scale)), scale});
}

Value* lp_norm(NodeContext& node) {
  Value* x = widen(node, node.input(0));
  const float p = node.real("p", 2);
  Value* axes = list(node, {node.integer("axis", -1)});
  Value* norm = root(node, reduce(node, Reduction::sum, absolute_power(node, x, p), axes), p);
  Value* zero = scalar(node, 0, x);
  Value* result =
      node.add(ops::where, {node.add(ops::equal, {norm, zero}), zero, node.add(ops::div, {x, norm})});
  return cast(node, result, element_of(node.input(0)));
}

Value* mean_variance_norm(NodeContext& node) {
  Value* x = widen(node, node.input(0));
  const Shape listed = node.has("axes") ? node.integers("axes") : Shape{0, 2, 3};
  Value* axes = listed.empty() ? axes_from(node, x, 0) : list(node, listed);
  Value* centred = node.add(ops::sub, {x, reduce(node, Reduction::mean, x, axes)});
  Value* spread = node.add(ops::sqrt, {mean_square(node, centred, axes)});
  // ONNX's definition has this epsilon, outside the root.
  Value* result = node.add(ops::div, {centred, node.add(ops::add, {spread, scalar(node, 1e-9, x)})});
  return cast(node, result, element_of(node.input(0)));
}

Value* local_response_norm(NodeContext& node) {
  return node.add(ops::local_response_norm, node.inputs(),
                  LocalResponseNormAttributes{node.integer("size"), node.real("alpha", 1e-4F),
                                              node.real("beta", 0.75F), node.real("bias", 1)});
}

}  // namespace

ConverterTable normalisation_converters() {
  return {
      {"BatchNormalization", batch_norm},
      {"GroupNormalization", group_norm},
      {"Hardmax", over_axis<hardmax>},
      {"InstanceNormalization", instance_norm},
      {"LRN", local_response_norm},
      {"LayerNormalization", layer_norm},
      {"LogSoftmax", over_axis<softmax<true>>},
      {"LpNormalization", lp_norm},
      {"MeanVarianceNormalization", mean_variance_norm},
      {"RMSNormalization", rms_norm},
      {"Softmax", over_axis<softmax<false>>},
  };
}

}  // namespace graphmill::onnx
