// Sequences and optionals, which Notes describes.
#pragma once

#include "import/onnx/scope.h"

namespace graphmill::onnx {

// An int64 scalar.
Value* integer(Scope& scope, int64_t value);

// "a tensor", "an optional sequence".
std::string_view kind_of(const Notes& notes);
// What holds for a value that is either. It has no items.
Notes common_notes(const Notes& first, const Notes& second);
// Of a sequence that has only such tensors.
Notes sequence_notes(const TensorType& held);

Value* empty_container(Scope& scope, ElementType element, bool is_sequence, bool is_optional);
// Of at least one tensor.
Value* make_sequence(Scope& scope, const std::vector<Value*>& tensors);
Value* make_optional(Scope& scope, Value* element);
// Gives `handle` the notes, less the items.
Value* with_notes(Scope& scope, Value* handle, Notes notes);
// The handle behind a token. Any other value stays as it is.
Value* materialise(Scope& scope, Value* value);

// An int64 scalar.
Value* length_of(Scope& scope, Value* container);
// A negative position counts from the end.
Value* read_at(Scope& scope, Value* container, Value* position);
// The element of an optional. Any other value stays as it is.
Value* unwrap(Scope& scope, Value* value);
// A null position stands for the end.
Value* insert(Scope& scope, Value* sequence, Value* tensor, Value* position);
Value* erase(Scope& scope, Value* sequence, Value* position);

// As ops::sequence_cut.
Value* cut(Scope& scope, Value* x, Value* lengths, int64_t axis, bool squeezes);
// As ops::sequence_join. The length may be null.
Value* join(Scope& scope, Value* sequence, int64_t axis, bool stacks, Value* length = nullptr);

}  // namespace graphmill::onnx
