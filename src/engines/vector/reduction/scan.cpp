// CumSum and CumProduct. They take the terms in order, and floats in float64, as the plain kernel does.
#include "engines/vector/reduction/line_offers.h"
#include "engines/vector/reduction/scan_loops.h"
#include "engines/vector/simple_offer.h"
#include "ops/common/strided_walk.h"
#include "ops/common/type_rules.h"
#include "ops/elementwise/special_functions.h"

namespace graphmill::vector {
namespace {

class ScanKernel final : public Kernel {
 public:
  explicit ScanKernel(ScanLoop loop) : loop_(loop) {}

  void run(KernelContext& context) const override {
    const TensorView& input = context.input(0);
    const int axis = normalise_axis(context.input(1).integer_at(0), input.rank());
    const AxisSplit split(input.shape, axis, axis + 1);
    const auto scan = [&](int64_t outer, int64_t column, int64_t count) {
      const int64_t first = (outer * split.middle * split.inner) + column;
      loop_({.source = address_of(input, first),
             .target = address_of(context.output(), first),
             .count = count,
             .length = split.middle,
             .stride = split.inner},
            context.attributes<CumSumAttributes>());
    };
    for_each_line_group(*context.workers, split, split.inner == 1 ? 8 : 2, scan);
  }

 private:
  ScanLoop loop_;
};

}  // namespace

void offer_scan(const Node& node, std::vector<Offer>& offers) {
  if (!node.is(ops::cum_sum) && !node.is(ops::cum_product)) return;
  const Reduction reduction = node.is(ops::cum_sum) ? Reduction::sum : Reduction::product;
  if (const ScanLoop loop = scan_loop_for(reduction, node.input(0).type().element))
    offers.push_back(simple_offer<ScanKernel>("reduction", input_bit(0), loop));
}

}  // namespace graphmill::vector
