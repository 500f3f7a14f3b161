// The innermost loops of non-maximum suppression. They round as the plain kernel does, so they choose alike.
#pragma once

#include <array>
#include <cstdint>

namespace graphmill::vector {

// Its low and high edge on the first axis, the same on the second, and its area.
using OrderedBox = std::array<float, 5>;

// Each of a box's five numbers has an array of its own, `stride` after the one before.
struct BoxColumns {
  const float* numbers;
  std::int64_t stride;
  std::int64_t count;
};

// Whether the intersection over the union with any of the others is above the limit.
bool overlaps_any(const OrderedBox& box, const BoxColumns& others, float limit);
// Lists those ratios that are not zero, in order, and returns their number.
std::int64_t list_overlaps(const OrderedBox& box, const BoxColumns& others, float* overlaps);
// Lists the positions of the scores that are at least `lowest`, and returns their number.
std::int64_t list_candidates(const float* scores, std::int64_t count, float lowest, std::uint32_t* positions);

// The two lists need room for so many elements more than they get.
constexpr std::int64_t list_slack = 16;

}  // namespace graphmill::vector
