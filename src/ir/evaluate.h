// Runs one op's plain kernel on the spot, for constant folding and for tests.
#pragma once

#include "ir/op.h"
#include "ir/resources.h"

namespace graphmill {

// Optional inputs may be null. Fails as the type rule or the kernel does.
std::vector<Tensor> evaluate(const Op& op, std::span<const TensorView* const> inputs,
                             const Attributes& attributes = {});
// The same as part of a run, whose state and symbols the kernel then sees.
std::vector<Tensor> evaluate(const Op& op, std::span<const TensorView* const> inputs,
                             const Attributes& attributes, Resources& resources, const Bindings& bindings);
// The same, but strings in the results are not copied: they stay in the inputs and the resources.
std::vector<Tensor> evaluate_step(const Op& op, std::span<const TensorView* const> inputs,
                                  const Attributes& attributes, Resources& resources,
                                  const Bindings& bindings);
// Makes the tensors own their strings.
std::vector<Tensor> with_own_strings(std::vector<Tensor> tensors);
// The first output, for ops without gaps in their inputs.
Tensor evaluate(const Op& op, std::initializer_list<TensorView> inputs, const Attributes& attributes = {});

}  // namespace graphmill
