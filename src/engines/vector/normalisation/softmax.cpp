// The "softmax" family, for float32 and float64.
#include "engines/vector/loop_nest.h"
#include "engines/vector/normalisation/softmax_loops.h"
#include "engines/vector/simple_offer.h"
#include "ops/common/type_rules.h"
#include "ops/nn/normalisation.h"

namespace graphmill::vector {
namespace {

template <typename T>
class SoftmaxKernel final : public Kernel {
 public:
  explicit SoftmaxKernel(bool logarithm) : loops_(best_softmax_loops<T>(logarithm)) {}

  void run(KernelContext& context) const override {
    // About how many additions an element takes.
    constexpr int64_t element_cost = sizeof(T);
    const TensorView& input = context.input(0);
    const int axis = normalise_axis(context.attributes<SoftmaxAttributes>().axis, input.rank());
    const AxisSplit split(input.shape, axis, axis + 1);
    const T* source = input.as<T>();
    T* target = context.output().as<T>();
    if (split.inner == 1) {
      for_each_range(*context.workers, split.outer, split.middle * element_cost,
                     [&](int64_t begin, int64_t end) {
                       const int64_t offset = begin * split.middle;
                       loops_.along_rows(source + offset, target + offset, end - begin, split.middle);
                     });
      return;
    }
    for_each_column_group(
        *context.workers, split, element_cost, [&](int64_t outer, int64_t column, int64_t columns) {
          const int64_t offset = (outer * split.middle * split.inner) + column;
          loops_.down_columns(source + offset, target + offset, split.middle, columns, split.inner);
        });
  }

 private:
  SoftmaxLoops<T> loops_;
};

}  // namespace

void offer_softmax(const Node& node, std::vector<Offer>& offers) {
  if (!node.is(ops::softmax)) return;
  const bool logarithm = node.attributes<SoftmaxAttributes>().logarithm;
  const ElementType type = node.input(0).type().element;
  if (type == ElementType::float32)
    offers.push_back(simple_offer<SoftmaxKernel<float>>("softmax", input_bit(0), logarithm));
  if (type == ElementType::float64)
    offers.push_back(simple_offer<SoftmaxKernel<double>>("softmax", input_bit(0), logarithm));
}

}  // namespace graphmill::vector
