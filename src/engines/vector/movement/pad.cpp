// Pad copies what it keeps, and then fills the margins one axis at a time, each from the block that is
// complete so far. It takes a few planes of the leading axes at a time, which stay in the cache meanwhile.
#include <algorithm>

#include "engines/vector/loop_nest.h"
#include "engines/vector/movement/moves.h"
#include "engines/vector/movement/strided_copy.h"
#include "ops/common/size_rules.h"
#include "ops/common/strided_walk.h"
#include "ops/shape/movement.h"

namespace graphmill::vector {
namespace {

class Padder {
 public:
  explicit Padder(const KernelContext& context)
      : input_(context.input(0)),
        output_(context.output()),
        mode_(context.attributes<PadAttributes>().mode),
        value_(context.has_input(2) ? static_cast<const void*>(context.input(2).data) : &zero),
        source_strides_(strides_of(input_.shape)),
        target_strides_(strides_of(output_.shape)),
        kept_(input_.shape),
        margins_(input_.rank()),
        first_padded_(input_.rank()) {
    const TensorView& pads = context.input(1);
    const int64_t count = pads.size() / 2;
    for (int64_t index = 0; index < count; ++index) {
      const int axis = listed_axis(context, 3, index, input_.rank());
      const int64_t before = pads.integer_at(index);
      const int64_t after = pads.integer_at(count + index);
      if (before == 0 && after == 0) continue;
      first_padded_ = std::min(first_padded_, axis);
      kept_[axis] += std::min<int64_t>(before, 0) + std::min<int64_t>(after, 0);
      margins_[axis] = std::max<int64_t>(before, 0);
      // A mirror does not repeat the edge.
      const int64_t repeatable = kept_[axis] - (mode_ == PadMode::reflect ? 1 : 0);
      const bool repeats_once =
          mode_ == PadMode::constant || mode_ == PadMode::edge || std::max(before, after) <= repeatable;
      is_usual_ = is_usual_ && kept_[axis] > 0 && repeats_once;
      if (!is_usual_) return;
      source_offset_ -= std::min<int64_t>(before, 0) * source_strides_[axis];
      target_offset_ += margins_[axis] * target_strides_[axis];
    }
  }

  // Whether something is kept and padded, and no margin holds it more than once.
  bool is_usual() const { return is_usual_ && first_padded_ < input_.rank() && input_.size() > 0; }

  void run(Workers& workers) const {
    const int64_t planes = element_count(std::span(input_.shape).first(first_padded_));
    const int64_t plane_bytes = static_cast<int64_t>(output_.bytes()) / planes;
    if (planes < int64_t{2} * workers.count()) return pad_planes(&workers, 0, planes);
    const int64_t block = std::max<int64_t>(1, copied_block_bytes / plane_bytes);
    for_each_range(workers, planes, cost_of_copying(plane_bytes), [&](int64_t begin, int64_t end) {
      for (int64_t plane = begin; plane < end; plane += block)
        pad_planes(nullptr, plane, std::min(block, end - plane));
    });
  }

 private:
  static constexpr int64_t zero = 0;

  void pad_planes(Workers* workers, int64_t first, int64_t planes) const {
    const int rank = input_.rank();
    const int64_t source_plane = source_strides_[first_padded_] * input_.shape[first_padded_];
    const int64_t target_plane = target_strides_[first_padded_] * output_.shape[first_padded_];
    int64_t corner = (first * target_plane) + target_offset_;
    StridedCopy inside(input_.type);
    inside.add_axis(planes, source_plane, target_plane);
    for (int axis = first_padded_; axis < rank; ++axis)
      inside.add_axis(kept_[axis], source_strides_[axis], target_strides_[axis]);
    inside.run(workers, address_of(input_, (first * source_plane) + source_offset_),
               address_of(output_, corner));

    const int64_t reads = mode_ == PadMode::constant ? 0 : 1;
    const int64_t direction = mode_ == PadMode::wrap ? 1 : mode_ == PadMode::reflect ? -1 : 0;
    for (int padded = rank; padded-- > first_padded_;) {
      const int64_t stride = target_strides_[padded];
      const int64_t kept = kept_[padded];
      // Positions count from the first that is kept.
      const auto fill = [&](int64_t start, int64_t count, int64_t edge) {
        if (count == 0) return;
        StridedCopy margin(input_.type);
        margin.add_axis(planes, reads * target_plane, target_plane);
        for (int axis = first_padded_; axis < padded; ++axis)
          margin.add_axis(kept_[axis], reads * target_strides_[axis], target_strides_[axis]);
        margin.add_axis(count, direction * stride, stride);
        margin.add_axis(stride, reads, 1);
        const int64_t from =
            mode_ == PadMode::wrap ? (start + kept) % kept : edge + (direction * (start - edge));
        margin.run(workers, reads == 0 ? value_ : address_of(output_, corner + (from * stride)),
                   address_of(output_, corner + (start * stride)));
      };
      fill(-margins_[padded], margins_[padded], 0);
      fill(kept, output_.shape[padded] - margins_[padded] - kept, kept - 1);
      corner -= margins_[padded] * stride;
    }
  }

  const TensorView& input_;
  const TensorView& output_;
  PadMode mode_;
  const void* value_;
  Shape source_strides_;
  Shape target_strides_;
  Shape kept_;
  // Those before what is kept.
  Shape margins_;
  int first_padded_;
  int64_t source_offset_ = 0;
  int64_t target_offset_ = 0;
  bool is_usual_ = true;
};

}  // namespace

void pad(KernelContext& context) {
  const Padder padder(context);
  if (!padder.is_usual()) return ops::pad.kernel(context);
  padder.run(*context.workers);
}

}  // namespace graphmill::vector
