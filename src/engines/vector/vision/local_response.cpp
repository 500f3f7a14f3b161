// The "normalisation" of each element by its neighbouring channels.
#include <algorithm>
#include <bit>

#include "engines/vector/loop_nest.h"
#include "engines/vector/simple_offer.h"
#include "engines/vector/vision/local_response_loops.h"

namespace graphmill::vector {
namespace {

// With these limits a tile's squares fit on the stack.
constexpr int64_t most_squares = 8192;
constexpr int64_t most_response_rows = most_squares / 2;

class LocalResponseKernel final : public Kernel {
 public:
  void run(KernelContext& context) const override {
    const auto& attributes = context.attributes<LocalResponseNormAttributes>();
    const AxisSplit split(context.input(0).shape, 1, 2);
    if (attributes.size > most_response_rows - split.middle) return ops::local_response_norm.kernel(context);
    const int64_t widest = std::bit_floor<uint64_t>(most_squares / (split.middle + attributes.size));
    for_each_column_group(*context.workers, split, attributes.size + 8,
                          [&](int64_t outer, int64_t first, int64_t columns) {
                            alignas(buffer_alignment) float squares[most_squares];
                            for (int64_t done = 0; done < columns; done += widest) {
                              const int64_t start = (outer * split.middle * split.inner) + first + done;
                              normalise_responses(attributes,
                                                  {.x = context.input(0).as<float>() + start,
                                                   .y = context.output().as<float>() + start,
                                                   .channels = split.middle,
                                                   .columns = std::min(widest, columns - done),
                                                   .stride = split.inner},
                                                  squares);
                            }
                          });
  }
};

}  // namespace

void offer_local_response(const Node& node, std::vector<Offer>& offers) {
  if (!node.is(ops::local_response_norm) || !is_float32(node.input(0))) return;
  // The base must be positive for its logarithm.
  const auto& attributes = node.attributes<LocalResponseNormAttributes>();
  if (attributes.bias > 0 && attributes.alpha >= 0 && attributes.beta > 0)
    offers.push_back(simple_offer<LocalResponseKernel>("normalisation", input_bit(0)));
}

}  // namespace graphmill::vector
