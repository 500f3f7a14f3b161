// The "movement" family: Concat, Split, Slice, Expand and Gather. The plain kernels copy at memory speed too,
// but one core cannot use all of the memory's bandwidth.
#include "ops/shape/movement.h"

#include <algorithm>

#include "engines/vector/loop_nest.h"
#include "engines/vector/simple_offer.h"
#include "ops/common/type_rules.h"
#include "ops/indexing/indexing.h"
#include "ops/shape/movement_regions.h"

namespace graphmill::vector {
namespace {

// Both regions have one shape. The workers share the outermost axis that has a position for each of them.
void copy_shared(Workers& workers, const TensorView& source, const StridedRegion& from,
                 const TensorView& target, const StridedRegion& to) {
  const int64_t elements = element_count(from.shape);
  if (elements == 0) return;
  const auto copy = [&](const Shape& shape, int64_t source_offset, int64_t target_offset) {
    copy_along(StridedWalk(shape, std::array{from.strides, to.strides}), source.type,
               address_of(source, from.offset + source_offset),
               address_of(target, to.offset + target_offset));
  };
  const auto shared = std::ranges::find_if(from.shape, [&](int64_t size) { return size >= workers.count(); });
  if (shared == from.shape.end()) return copy(from.shape, 0, 0);
  const auto axis = shared - from.shape.begin();
  for_each_range(workers, *shared, elements / *shared, [&](int64_t begin, int64_t end) {
    Shape share = from.shape;
    share[axis] = end - begin;
    copy(share, begin * from.strides[axis], begin * to.strides[axis]);
  });
}

StridedRegion all_of(const TensorView& tensor) {
  return {tensor.shape, strides_of(tensor.shape)};
}

void concatenate(KernelContext& context) {
  const TensorView& whole = context.output();
  const int axis = normalise_axis(context.attributes<AxisAttributes>().axis, whole.rank());
  int64_t start = 0;
  for (const TensorView* part : context.inputs) {
    copy_shared(*context.workers, *part, all_of(*part), whole,
                part_region(whole.shape, part->shape, axis, start));
    start += part->shape[axis];
  }
}

void split(KernelContext& context) {
  const TensorView& whole = context.input(0);
  const int axis = normalise_axis(context.attributes<SplitAttributes>().axis, whole.rank());
  int64_t start = 0;
  for (const TensorView& part : context.outputs) {
    copy_shared(*context.workers, whole, part_region(whole.shape, part.shape, axis, start), part,
                all_of(part));
    start += part.shape[axis];
  }
}

void slice(KernelContext& context) {
  copy_shared(*context.workers, context.input(0), sliced_region(context), context.output(),
              all_of(context.output()));
}

void expand(KernelContext& context) {
  const TensorView& input = context.input(0);
  const TensorView& output = context.output();
  copy_shared(*context.workers, input, {output.shape, broadcast_strides(input.shape, output.rank())}, output,
              all_of(output));
}

template <typename Index>
void gather_rows(KernelContext& context) {
  const TensorView& input = context.input(0);
  const int axis = normalise_axis(context.attributes<AxisAttributes>().axis, input.rank());
  const AxisSplit sizes(input.shape, axis, axis + 1);
  const std::span<const Index> indices(context.input(1).as<Index>(), context.input(1).size());
  const auto is_outside = [&](int64_t index) { return index < -sizes.middle || index >= sizes.middle; };
  // The plain kernel words the error.
  if (indices.empty() || std::ranges::any_of(indices, is_outside)) return ops::gather.kernel(context);
  const int64_t count = std::ssize(indices);
  const float* source = input.as<float>();
  auto* target = context.output().as<float>();
  for_each_range(*context.workers, sizes.outer * count, sizes.inner, [&](int64_t begin, int64_t end) {
    for (int64_t block = begin / count; block * count < end; ++block) {
      for (int64_t row = std::max(begin, block * count); row < std::min(end, (block + 1) * count); ++row) {
        const int64_t index = indices[row - block * count];
        const float* values =
            source + (block * sizes.middle + (index < 0 ? index + sizes.middle : index)) * sizes.inner;
        if (sizes.inner == 1) {
          target[row] = *values;
        } else {
          std::copy_n(values, sizes.inner, target + row * sizes.inner);
        }
      }
    }
  });
}

void gather(KernelContext& context) {
  if (context.input(1).type == ElementType::int32) return gather_rows<int32_t>(context);
  gather_rows<int64_t>(context);
}

using Move = void (*)(KernelContext& context);

class MovementKernel final : public Kernel {
 public:
  explicit MovementKernel(Move move) : move_(move) {}

  void run(KernelContext& context) const override { move_(context); }

 private:
  Move move_;
};

Move move_for(const Node& node) {
  if (node.is(ops::concat)) return concatenate;
  if (node.is(ops::split)) return split;
  if (node.is(ops::slice)) return slice;
  if (node.is(ops::expand)) return expand;
  return node.is(ops::gather) ? gather : nullptr;
}

// Less than this is never worth sharing, and the plain kernel starts sooner.
bool is_always_small(const Value& value) {
  constexpr int64_t min_shared_elements = 4096;
  const std::optional<Shape> shape = value.type().constant_shape();
  return shape && element_count(*shape) < min_shared_elements;
}

}  // namespace

void offer_movement(const Node& node, std::vector<Offer>& offers) {
  const Move move = move_for(node);
  if (move == nullptr || !is_float32(node.output())) return;
  if (is_always_small(node.is(ops::split) ? node.input(0) : node.output())) return;
  offers.push_back(simple_offer<MovementKernel>("movement", 0, move));
}

}  // namespace graphmill::vector
