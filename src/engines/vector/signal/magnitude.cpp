// The "magnitude" family: one pass over complex numbers, as follows nearly every spectrum.
#include "engines/vector/loop_nest.h"
#include "engines/vector/signal/magnitude_loops.h"
#include "engines/vector/simple_offer.h"
#include "ops/signal/complex.h"

namespace graphmill::vector {
namespace {

class MagnitudeKernel final : public Kernel {
 public:
  void run(KernelContext& context) const override {
    constexpr int64_t element_cost = 6;
    for_each_range(*context.workers, context.output().size(), element_cost, [&](int64_t begin, int64_t end) {
      magnitudes(context.input(0).as<float>() + 2 * begin, end - begin, context.output().as<float>() + begin);
    });
  }
};

}  // namespace

void offer_magnitude(const Node& node, std::vector<Offer>& offers) {
  if (node.is(ops::magnitude)) offers.push_back(simple_offer<MagnitudeKernel>("magnitude", 0));
}

}  // namespace graphmill::vector
