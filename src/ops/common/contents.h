// Following the elements of small integer and boolean tensors through ops. Booleans are 0 and 1.
#pragma once

#include "ir/op.h"
#include "ops/common/strided_walk.h"

namespace graphmill {

// Whether the type is one that may have contents.
bool is_followed(const TensorType& type);
// One element, row-major. Unknown where the type has no contents.
Dim content_at(const TensorType& type, int64_t index);
// Gives a followed type these elements, converted as Cast does. What may not fit becomes unknown.
TensorType with_contents(TensorType type, Dims contents);

// Gives `result` the contents of a region of `source`. `region` is called only if both are followed.
TensorType follow_region(TensorType result, const TensorType& source,
                         absl::FunctionRef<StridedRegion(const Shape& from, const Shape& to)> region);
// Gives `result` a function of the broadcast inputs' elements, if they and it are followed.
TensorType follow_elementwise(TensorType result, const TypeContext& context,
                              absl::FunctionRef<Dim(std::span<const Dim> operands)> function);

Dim magnitude(const Dim& value);
// 1 or 0; an expression, where that depends on the symbols.
Dim is_less(const Dim& first, const Dim& second);
Dim is_equal(const Dim& first, const Dim& second);

}  // namespace graphmill
