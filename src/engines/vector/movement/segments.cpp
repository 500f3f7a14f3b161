// SegmentReduce. Sorted ids make each segment a reduction of neighbouring rows, and others a scatter.
#include <cmath>
#include <cstring>

#include "engines/vector/elementwise/stored_types.h"
#include "engines/vector/movement/moves.h"
#include "engines/vector/movement/scatterer.h"
#include "engines/vector/movement/strided_copy.h"
#include "engines/vector/reduction/reduction_loops.h"
#include "engines/vector/simple_offer.h"
#include "ops/common/size_rules.h"
#include "ops/common/strided_walk.h"

namespace graphmill::vector {
namespace {

// The bytes of one element of any type.
using ElementBytes = std::array<std::byte, sizeof(int64_t)>;

// What a segment starts from. An extreme starts from the last finite number.
ElementBytes start_of(SegmentReduction reduction, ElementType type) {
  return with_stored_type(type, [&]<typename T>(T start) {
    if (reduction == SegmentReduction::product) start = 1;
    if (reduction == SegmentReduction::min) start = std::numeric_limits<T>::max();
    if (reduction == SegmentReduction::max) start = std::numeric_limits<T>::lowest();
    ElementBytes bytes = {};
    std::memcpy(bytes.data(), &start, sizeof(T));
    return bytes;
  });
}

template <typename Body>
void with_ids(const TensorView& ids, const Body& body) {
  if (ids.type == ElementType::int32) return body(std::span<const int32_t>(ids.as<int32_t>(), ids.size()));
  body(std::span<const int64_t>(ids.as<int64_t>(), ids.size()));
}

// In both kernels the plain one words the errors.
class UnsortedSegmentsKernel final : public Kernel {
 public:
  UnsortedSegmentsKernel(CombineLoop loop, ElementBytes start) : loop_(loop), start_(start) {}

  void run(KernelContext& context) const override {
    const TensorView& output = context.output();
    Picks picks = Picks::of_slices(output.shape, context.input(1), 0);
    picks.counts_from_end = false;
    with_ids(context.input(1), [&](const auto ids) {
      int64_t largest = -1;
      for (const int64_t id : ids) largest = std::max(largest, id);
      picks.skips_bad_indices = largest < output.shape[0];
    });
    fill_elements(context.workers, output.type, start_.data(), output.data, output.size());
    if (!scatter_picks(*context.workers, picks, loop_, context.input(0), output))
      ops::segment_reduce.kernel(context);
  }

 private:
  CombineLoop loop_;
  alignas(int64_t) ElementBytes start_;
};

class SortedSegmentsKernel final : public Kernel {
 public:
  SortedSegmentsKernel(ReductionLoop loop, ElementBytes empty) : loop_(loop), empty_(empty) {}

  void run(KernelContext& context) const override {
    with_ids(context.input(1), [&](const auto ids) {
      const int64_t limit = context.has_input(2) ? context.output().shape[0] : longest_axis;
      if (ids.empty() || ids.front() < 0 || ids.back() >= limit || !std::ranges::is_sorted(ids) ||
          context.input(0).size() == 0)
        return ops::segment_reduce.kernel(context);
      Shape shape = context.input(0).shape;
      shape[0] = int64_t{ids.back()} + 1;
      reduce(context, ids, context.has_input(2) ? context.output() : context.allocate_output(0, shape));
    });
  }

 private:
  template <typename Id>
  void reduce(KernelContext& context, std::span<const Id> ids, const TensorView& output) const {
    const bool takes_root = context.attributes<SegmentAttributes>().reduction == SegmentReduction::sqrt_n;
    const int64_t segments = output.shape[0];
    const int64_t length = output.size() / segments;
    const int64_t cost = (length + 8) * (1 + (std::ssize(ids) / segments));
    for_each_range(*context.workers, segments, cost, [&](int64_t begin, int64_t end) {
      int64_t row = std::ranges::lower_bound(ids, begin, std::less<int64_t>()) - ids.begin();
      for (int64_t segment = begin; segment < end; ++segment) {
        const int64_t first = row;
        while (row < std::ssize(ids) && ids[row] == segment) ++row;
        std::byte* target = address_of(output, segment * length);
        const auto rows = static_cast<double>(row - first);
        if (row == first) {
          fill_elements(nullptr, output.type, empty_.data(), target, length);
        } else {
          loop_({.source = address_of(context.input(0), first * length),
                 .target = target,
                 .count = length,
                 .length = row - first,
                 .stride = length},
                takes_root ? std::sqrt(rows) : rows);
        }
      }
    });
  }

  ReductionLoop loop_;
  alignas(int64_t) ElementBytes empty_;
};

struct SegmentMethod {
  SegmentReduction asked;
  Reduction reduction;
  // Unset where a scatter does not suffice.
  std::optional<Combine> combine;
};

constexpr SegmentMethod segment_methods[] = {{SegmentReduction::sum, Reduction::sum, Combine::add},
                                             {SegmentReduction::product, Reduction::product, Combine::mul},
                                             {SegmentReduction::min, Reduction::min, Combine::min},
                                             {SegmentReduction::max, Reduction::max, Combine::max},
                                             {SegmentReduction::mean, Reduction::mean},
                                             {SegmentReduction::sqrt_n, Reduction::mean}};

}  // namespace

void offer_segments(const Node& node, std::vector<Offer>& offers) {
  const auto [asked, is_sorted] = node.attributes<SegmentAttributes>();
  const SegmentMethod& method = *std::ranges::find(segment_methods, asked, &SegmentMethod::asked);
  const ElementType type = node.output().type().element;
  const bool is_extreme = asked == SegmentReduction::min || asked == SegmentReduction::max;
  // With a count, the start of an extreme also caps an infinity, which the loops of Reduce would not.
  if (is_sorted && !(is_extreme && node.has_input(2))) {
    if (const ReductionLoop loop = reduction_loop_for(method.reduction, type))
      offers.push_back(simple_offer<SortedSegmentsKernel>(
          "reduction", 0, loop, is_extreme ? ElementBytes() : start_of(asked, type)));
  } else if (!is_sorted && node.has_input(2) && method.combine) {
    if (const CombineLoop loop = combine_loop_for(*method.combine, type))
      offers.push_back(simple_offer<UnsortedSegmentsKernel>("reduction", 0, loop, start_of(asked, type)));
  }
}

}  // namespace graphmill::vector
