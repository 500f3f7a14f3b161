// Gather, GatherElements and GatherND.
#include <atomic>

#include "engines/vector/movement/byte_copiers.h"
#include "engines/vector/movement/moves.h"
#include "engines/vector/movement/picks.h"
#include "engines/vector/movement/strided_copy.h"
#include "ops/common/strided_walk.h"
#include "ops/common/type_rules.h"
#include "ops/indexing/indexing.h"

namespace graphmill::vector {
namespace {

// Reading and checking an index takes about as long as adding so many floats.
constexpr int64_t gathered_index_cost = 6;

void gather_picks(KernelContext& context, const Op& op, const Picks& picks) {
  const auto* source = context.input(0).as<std::byte>();
  auto* target = context.output().as<std::byte>();
  const auto bytes = static_cast<int64_t>(picks.slice_length * size_of(context.output().type));
  std::atomic<bool> has_bad_index = false;
  const int64_t cost = gathered_index_cost + cost_of_copying(bytes);
  for_each_range(*context.workers, picks.count, cost, [&](int64_t begin, int64_t end) {
    const bool is_done = with_byte_copier(bytes, [&](const auto copy) {
      return picks.for_each(begin, end, [=](int64_t indexed, int64_t dense) {
        copy(target + (dense * copy.bytes), source + (indexed * copy.bytes));
      });
    });
    if (!is_done) has_bad_index = true;
  });
  // The plain kernel words the error.
  if (has_bad_index) op.kernel(context);
}

// Where many blocks share a short list of indices, that is checked only once. False if it is bad.
bool gather_from_each_block(KernelContext& context, const Picks& picks, std::span<int64_t> offsets) {
  const auto bytes = static_cast<int64_t>(picks.slice_length * size_of(context.output().type));
  const int64_t count = picks.row.size;
  if (!picks.for_each(0, count, [=](int64_t indexed, int64_t dense) { offsets[dense] = indexed * bytes; }))
    return false;
  const int64_t block_bytes = picks.sizes[0] * bytes;
  for_each_range(*context.workers, picks.count / count, count * (2 + cost_of_copying(bytes)),
                 [&](int64_t begin, int64_t end) {
                   with_byte_copier(bytes, [&](const auto copy) {
                     const auto* source = context.input(0).as<std::byte>() + (begin * block_bytes);
                     auto* target = context.output().as<std::byte>() + (begin * count * bytes);
                     const std::span<const int64_t> listed = offsets.first(count);
                     for (int64_t left = end - begin, step = block_bytes; left > 0; --left, source += step) {
#pragma GCC unroll 4
                       for (const int64_t offset : listed) {
                         copy(target, source + offset);
                         target += copy.bytes;
                       }
                     }
                   });
                 });
  return true;
}

int gathered_axis(const KernelContext& context) {
  return normalise_axis(context.attributes<AxisAttributes>().axis, context.input(0).rank());
}

}  // namespace

void gather(KernelContext& context) {
  const Picks picks = Picks::of_slices(context.input(0).shape, context.input(1), gathered_axis(context));
  std::array<int64_t, 2048> offsets;
  const bool is_shared = picks.count >= int64_t{8} * picks.row.size && picks.row.size <= std::ssize(offsets);
  if (!is_shared || !gather_from_each_block(context, picks, offsets))
    gather_picks(context, ops::gather, picks);
}

void gather_elements(KernelContext& context) {
  gather_picks(context, ops::gather_elements,
               Picks::of_elements(context.input(0).shape, context.input(1), gathered_axis(context)));
}

void gather_nd(KernelContext& context) {
  const auto batch_axes = static_cast<int>(context.attributes<GatherNdAttributes>().batch_axes);
  gather_picks(context, ops::gather_nd,
               Picks::of_tuples(context.input(0).shape, context.input(1), batch_axes));
}

}  // namespace graphmill::vector
