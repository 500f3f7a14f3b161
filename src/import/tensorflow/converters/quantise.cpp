// Rounding floats to the values of a quantised range, which is first moved so that zero is one of them.
#include "import/tensorflow/node_context.h"

namespace graphmill::tensorflow {
namespace {

// All broadcast along the last axis of the input.
struct QuantisedRange {
  Term minimum;
  Term maximum;
  Term step;
  Term per_unit;
  // The number of the lowest quantised value, where that of zero is 0.
  Term first;
  // Both bounds are zero, as they are before training has set them.
  Term is_unset;
};

Term clamp(Term x, Term minimum, Term maximum) {
  return max(min(x, maximum), minimum);
}

Term round_half_up(Term x) {
  return floor(x + 0.5);
}

QuantisedRange range_between(const NodeContext& node, Term low, Term high) {
  const int64_t bits = node.integer("num_bits", 8);
  if (bits < 2 || bits > 16)
    fail(ErrorKind::bad_model, "num_bits must lie between 2 and 16, but is {}", bits);
  const Term first = low.scalar(node.flag("narrow_range") ? 1 : 0);
  const Term last = low.scalar((1 << bits) - 1);
  const Term step = (high - low) / (last - first);
  const Term per_unit = (last - first) / (high - low);
  // In a symmetric range zero lies halfway between two quantised values, so the rounding of this quotient
  // picks one.
  const Term quantised_zero = round_half_up(clamp(first - (low / step), first, last));
  const Term is_unset = equal(low, high) & equal(low, 0);
  return {(first - quantised_zero) * step,
          (last - quantised_zero) * step,
          step,
          per_unit,
          first - quantised_zero,
          is_unset};
}

// The bounds follow the input that is quantised, or else are attributes.
QuantisedRange range_of(NodeContext& node, int input) {
  if (node.input_count() > input + 1) {
    return range_between(node, node.input(input + 1), node.input(input + 2));
  }
  const float low = node.real("min", -6);
  const float high = node.real("max", 6);
  if (!(low < high)) fail(ErrorKind::bad_model, "min must be below max, but they are {} and {}", low, high);
  const Term x = node.input(input);
  return range_between(node, x.scalar(low), x.scalar(high));
}

// Ties go as in TensorFlow, where one of the three ops divides and the others multiply.
Outputs quantise(NodeContext& node) {
  const Term x = node.input(0);
  const QuantisedRange quantised_range = range_of(node, 0);
  const Term above_least =
      clamp(x, quantised_range.minimum, quantised_range.maximum) - quantised_range.minimum;
  const Term steps = node.op() == "FakeQuantWithMinMaxVars" ? above_least / quantised_range.step
                                                            : above_least * quantised_range.per_unit;
  return {where(quantised_range.is_unset, 0,
                round_half_up(steps + quantised_range.first) * quantised_range.step)};
}

// The gradient of an element that is clamped goes to the bound.
template <bool per_channel>
Outputs gradients(NodeContext& node) {
  const Term gradient = node.input(0);
  const Term x = node.input(1);
  const QuantisedRange quantised_range = range_of(node, 1);
  const auto share = [&](Term condition) { return gradient * condition.cast(gradient.element()); };
  const Term is_above_least = quantised_range.minimum <= x;
  const Term is_inside = is_above_least & (x <= quantised_range.maximum);
  Outputs outputs = {where(quantised_range.is_unset, gradient, share(is_inside))};
  if (node.input_count() == 2) return outputs;
  const Term axes = indices_below(x.axis_count() - (per_channel ? 1 : 0));
  for (const Term& is_clamped : {x < quantised_range.minimum, quantised_range.maximum < x}) {
    const Term sum =
        share(is_clamped)
            .apply(ops::reduce, {axes}, ReduceAttributes{.keep_dims = false, .empty_means_all = false});
    outputs.push_back(where(quantised_range.is_unset, 0, sum));
  }
  return outputs;
}

}  // namespace

void add_quantise_converters(ConverterTable& table) {
  constexpr std::string_view gradient_names = "backprops_wrt_input backprop_wrt_min backprop_wrt_max";
  table.insert({
      {"FakeQuantWithMinMaxArgs", {quantise}},
      {"FakeQuantWithMinMaxArgsGradient", {gradients<false>}},
      {"FakeQuantWithMinMaxVars", {quantise}},
      {"FakeQuantWithMinMaxVarsGradient", {gradients<false>, gradient_names}},
      {"FakeQuantWithMinMaxVarsPerChannel", {quantise}},
      {"FakeQuantWithMinMaxVarsPerChannelGradient", {gradients<true>, gradient_names}},
  });
}

}  // namespace graphmill::tensorflow
