// Elements as TensorFlow lays them out in bytes, in graphs and checkpoints alike.
#pragma once

#include <optional>

#include "base/tensor.h"

namespace graphmill {

// For numbers and booleans. Points into the bytes, which `owner` keeps alive, if they are aligned.
Tensor tensor_over(ElementType type, const Shape& shape, std::string_view bytes,
                   std::shared_ptr<const void> owner);

// Removes it from `bytes`. Unset if they do not start with a whole one.
std::optional<std::uint64_t> take_varint(std::string_view& bytes);
// Strings start with all their lengths, as varints. Removes those from `bytes`.
std::vector<std::uint64_t> take_string_lengths(std::string_view& bytes, int64_t count);
Tensor split_strings(const Shape& shape, std::span<const std::uint64_t> lengths, std::string_view bytes);

}  // namespace graphmill
