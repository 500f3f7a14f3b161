#include "passes/fusion/factor_masks.h"

#include <algorithm>
#include <cmath>

#include "ops/nn/attention.h"
#include "passes/common/matching.h"
#include "passes/fusion/mask_cases.h"
#include "passes/observer.h"

namespace graphmill {
namespace {

// Whether `zeroed` marks just the rows where the mask is -infinity throughout.
bool marks_masked_rows(const Value& zeroed, const Value& mask) {
  const Node* equal = bypassable_producer(zeroed, ops::equal);
  if (equal == nullptr || scalar_of(equal->input(1)) != -HUGE_VAL || !mask.type().shape) return false;
  const Node* largest = bypassable_producer(equal->input(0), ops::reduce);
  if (largest == nullptr || &largest->input(0) != &mask || !largest->has_input(1)) return false;
  const auto& attributes = largest->attributes<ReduceAttributes>();
  const std::optional<double> axis = scalar_of(largest->input(1));
  return attributes.reduction == Reduction::max && attributes.keep_dims &&
         (axis == -1 || axis == mask.type().rank() - 1);
}

bool factor_attention_masks(Node& node, Rewriter& rewriter) {
  if (!node.is(ops::attention) || node.input_count() > attention_borders_input) return false;
  auto attributes = node.attributes<AttentionAttributes>();
  std::vector<Value*> inputs = node.inputs();
  inputs.resize(attention_borders_input);
  const auto replace = [&] {
    while (inputs.back() == nullptr) inputs.pop_back();
    rewriter.replace(node, rewriter.add(ops::attention, inputs, attributes));
    return true;
  };
  if (Value*& zeroed = inputs[attention_zeroed_input];
      zeroed != nullptr && node.has_input(attention_mask_input) &&
      marks_masked_rows(*zeroed, node.input(attention_mask_input))) {
    zeroed = nullptr;
    attributes.zero_masked_rows = true;
    return replace();
  }

  const TensorType& keys = node.input(1).type();
  const TensorType& values = node.input(2).type();
  if (!keys.shape || !values.shape) return false;
  MaskCases cases(rewriter, values.dim(-2));
  for (const int index : {attention_mask_input, attention_visible_input}) {
    if (inputs[index] == nullptr) continue;
    inputs[index] = cases.cases_of(*inputs[index]);
    if (inputs[index] == nullptr)
      return decline(node, "its mask is not made by a few comparisons of the keys' positions");
    // It may take the mask's width to broadcast a single key.
    if (keys.dim(-2) != values.dim(-2) && inputs[index] != &node.input(index))
      inputs[index] = cases.widened(*inputs[index], node.input(index).type().dim(-1));
  }
  if (cases.borders().empty() &&
      std::ranges::equal(node.inputs(), std::span(inputs).first(node.input_count())))
    return false;
  inputs.insert(inputs.end(), cases.borders().begin(), cases.borders().end());
  return replace();
}

}  // namespace

const Pass passes::factor_masks = {.name = "factor-masks", .rewrite = factor_attention_masks};

}  // namespace graphmill
