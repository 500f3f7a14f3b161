// Checks and shape arithmetic that the type rules share. Each fails only on what is provably wrong.
#pragma once

#include "ir/op.h"

namespace graphmill {

// Turns an axis in [-rank, rank) into one in [0, rank).
int normalise_axis(int64_t axis, int64_t rank);

// `what` names the thing in the message, as in "the bias".
void require_float(const TensorType& type, std::string_view what);
void require_integer(const TensorType& type, std::string_view what);
void require_element(const TensorType& type, ElementType wanted, std::string_view what);
void require_rank(const TensorType& type, int wanted, std::string_view what);
// Returns the better known of two sizes that must be equal.
Dim require_equal(const Dim& found, const Dim& wanted, std::string_view what);

Dims broadcast_shapes(const Dims& first, const Dims& second);
// Requires that `from` broadcasts to `to` without widening it.
void require_broadcasts_to(const Dims& from, const Dims& to, std::string_view what);

// The elements of an integer input, however many it has, where their number is known. Some may be unknown.
std::optional<Dims> integer_list(const TypeContext& context, int index);

}  // namespace graphmill
