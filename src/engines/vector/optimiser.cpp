// The "optimiser" family: one pass over a float32 gradient and the variables that it changes.
#include "engines/vector/loop_nest.h"
#include "engines/vector/optimiser_loops.h"
#include "engines/vector/simple_offer.h"

namespace graphmill::vector {
namespace {

class OptimiserKernel final : public Kernel {
 public:
  void run(KernelContext& context) const override {
    const OptimiserStep step(context);
    const OptimiserRule rule = step.attributes.rule;
    if ((rule == OptimiserRule::ftrl || rule == OptimiserRule::scaled_ftrl) && step.scalars[4] != -0.5)
      return ops::optimise.kernel(context);
    const auto element_cost = static_cast<int64_t>(2 * step.attributes.variables.size());
    // Threads share the columns, since two rows of a sparse gradient may name the same row.
    constexpr int64_t block = 256;
    for_each_range(*context.workers, (step.row_length + block - 1) / block, step.rows * block * element_cost,
                   [&](int64_t begin, int64_t end) {
                     const int64_t first = begin * block;
                     const int64_t count = std::min(end * block, step.row_length) - first;
                     for (int64_t row = 0; row < step.rows; ++row) {
                       optimise(step, step.gradient.as<float>() + row * step.row_length + first,
                                step.start_of(row) + first, count);
                     }
                   });
    *context.output().as<bool>() = true;
  }
};

}  // namespace

void offer_optimiser(const Node& node, std::vector<Offer>& offers) {
  if (node.is(ops::optimise) && is_float32(node.input(0))) {
    offers.push_back(simple_offer<OptimiserKernel>("optimiser", 0));
  }
}

}  // namespace graphmill::vector
