#include "engines/vector/normalisation/rotary.h"

#include "engines/vector/normalisation/rotary_loops.h"
#include "engines/vector/normalisation/stretches.h"
#include "engines/vector/simple_offer.h"

namespace graphmill::vector {
namespace {

class RotaryKernel final : public Kernel {
 public:
  void run(KernelContext& context) const override {
    const auto& attributes = context.attributes<RotaryAttributes>();
    const TensorView& x = context.input(0);
    const TensorView& cosines = context.input(1);
    const TensorView& sines = context.input(2);
    const auto rows = RowLoops::over(x.shape, x.rank() - 1, std::array{&cosines.shape, &sines.shape});
    for_each_stretch<float>(
        context, rows, 2, [&](const RowBlock<float>& block, int64_t /*row*/, const Offsets& offsets) {
          rotate_rows(block, {.data = cosines.as<float>() + offsets[0], .row_stride = rows.inner.strides[0]},
                      {.data = sines.as<float>() + offsets[1], .row_stride = rows.inner.strides[1]},
                      attributes.pairs_in(rows.columns), attributes);
        });
  }
};

}  // namespace

void offer_rotary(const Node& node, std::vector<Offer>& offers) {
  if (node.is(ops::rotary) && is_float32(node.input(0)))
    offers.push_back(simple_offer<RotaryKernel>("normalisation", input_bit(0)));
}

}  // namespace graphmill::vector
