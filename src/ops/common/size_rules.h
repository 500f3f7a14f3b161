// Checks for the ops whose output shapes come from the elements of their inputs.
#pragma once

#include "ops/common/type_rules.h"

namespace graphmill {

// No tensor has a longer axis, so sums of a few checked sizes cannot overflow.
constexpr int64_t longest_axis = int64_t{1} << 48;

// Fails on a size that is provably negative or too large.
void require_size(const Dim& size, std::string_view what);
// A type without contents, after checking its sizes.
TensorType checked_type(ElementType element, std::optional<Dims> shape);
// The same rank, if it is known, and no known size.
std::optional<Dims> unknown_sizes_like(const TensorType& type);
// Resolves dimensions that stand in attributes. Fails unless all are known, and constant on real shapes.
Dims resolve_all(const TypeContext& context, Dims dims, std::string_view what);

// Integers or floats.
void require_number(const TensorType& type, std::string_view what);
// int32 or int64.
void require_index_type(const TensorType& type, std::string_view what);
void require_element_count(const TensorType& type, int64_t wanted, std::string_view what);

// As integer_list, after checking that the input is a vector or scalar of an index type.
std::optional<Dims> index_list(const TypeContext& context, int index, std::string_view what);
// Fails unless the list has that many entries, where its length is known.
void require_length(const std::optional<Dims>& list, size_t wanted, std::string_view what);
// 0, 1, 2 and so on: what an absent list of axes means.
Dims first_axes(int64_t count);
// The axes, made non-negative, if all are constants. Fails on one that is listed twice.
std::optional<Shape> distinct_axes(const std::optional<Dims>& list, int64_t rank);

// For kernels: entry `position` of the optional list of axes that is input `index`. Absent, it counts from 0.
int listed_axis(const KernelContext& context, int index, int64_t position, int rank);

}  // namespace graphmill
