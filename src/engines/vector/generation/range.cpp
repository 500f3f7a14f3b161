// The "range" family, for int32 and int64.
#include "engines/vector/generation/range_loops.h"
#include "engines/vector/loop_nest.h"
#include "engines/vector/simple_offer.h"
#include "ops/common/strided_walk.h"
#include "ops/shape/shape.h"

namespace graphmill::vector {
namespace {

void fill_range(KernelContext& context) {
  const TensorView& output = context.output();
  const auto start = static_cast<uint64_t>(context.input(0).integer_at(0));
  const auto step = static_cast<uint64_t>(context.input(2).integer_at(0));
  for_each_range(*context.workers, output.size(), 1, [&](int64_t begin, int64_t end) {
    count_up(start + (begin * step), step, size_of(output.type), address_of(output, begin), end - begin);
  });
}

}  // namespace

void offer_range(const Node& node, std::vector<Offer>& offers) {
  if (!node.is(ops::range)) return;
  const ElementType element = node.output().type().element;
  if (element == ElementType::int32 || element == ElementType::int64)
    offers.push_back(simple_offer<FunctionKernel>("range", 0, fill_range));
}

}  // namespace graphmill::vector
