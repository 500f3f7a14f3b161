// Sequences and optionals, which Notes describes.
#pragma once

#include "import/onnx/scope.h"

namespace graphmill::onnx {

// "a tensor", "an optional sequence".
std::string_view kind_of(const Notes& notes);
// What holds for a value that is either. It has no items.
Notes common_notes(const Notes& first, const Notes& second);
// Of a sequence that has only such tensors.
Notes sequence_notes(const TensorType& held);

Term empty_container(Scope& scope, ElementType element, bool is_sequence, bool is_optional);
// Of at least one tensor.
Term make_sequence(Scope& scope, const std::vector<Value*>& tensors);
Term make_optional(Scope& scope, Value* element);
// Gives `handle` the notes, less the items.
Term with_notes(Scope& scope, Value* handle, Notes notes);
// The handle behind a token. Any other value stays as it is.
Term materialise(Scope& scope, Value* value);

// An int64 scalar.
Term length_of(Scope& scope, Value* container);
// A negative position counts from the end.
Term read_at(Scope& scope, Value* container, Value* position);
// The element of an optional. Any other value stays as it is.
Term unwrap(Scope& scope, Value* value);
// A null position stands for the end.
Term insert(Scope& scope, Value* sequence, Value* tensor, Value* position);
Term erase(Scope& scope, Value* sequence, Value* position);

// As ops::sequence_cut.
Term cut(Scope& scope, Value* x, Value* lengths, int64_t axis, bool squeezes);
// As ops::sequence_join. The length may be null.
Term join(Scope& scope, Value* sequence, int64_t axis, bool stacks, Value* length = nullptr);

}  // namespace graphmill::onnx
