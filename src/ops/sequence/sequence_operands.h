// What the ops that read sequences and those that write them share.
#pragma once

#include "ir/kernel_context.h"
#include "ir/op.h"
#include "ops/sequence/sequence_store.h"

namespace graphmill {

TensorType handle_type();
// Checks that input 0 is one handle.
void require_sequence(const TypeContext& context);
// Checks that the input is one int32 or int64.
void require_one_index(const TypeContext& context, int index, std::string_view what);
// What the optional element_shape input says.
std::optional<Dims> given_element_shape(const TypeContext& context, int index);
std::optional<Dims> given_element_shape(const KernelContext& context, int index);

// Of strings and handles only the pointers are copied: a sequence in use keeps what they point to.
Tensor copy_of_elements(const TensorView& view);

Sequence& sequence_at(const KernelContext& context, int index = 0);
// Makes output 0 the handle of the sequence.
Sequence& give_sequence(const KernelContext& context, Sequence& sequence);
// The sequence at input 0 if it is mutable, or else a new version of it. Output 0 becomes its handle.
Sequence& changed_sequence(const KernelContext& context);

}  // namespace graphmill
