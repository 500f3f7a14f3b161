// Scatter, ScatterND, ScatterElements and Stitch. Their plain kernels word the errors.
#include "engines/vector/movement/moves.h"
#include "engines/vector/movement/scatterer.h"
#include "engines/vector/movement/strided_copy.h"
#include "engines/vector/simple_offer.h"
#include "ops/common/type_rules.h"
#include "ops/indexing/indexing.h"
#include "ops/indexing/scatter_elements.h"

namespace graphmill::vector {
namespace {

Picks scattered_picks(const Op& op, const KernelContext& context) {
  const Shape& shape = context.output().shape;
  const TensorView& indices = context.input(1);
  if (&op == &ops::scatter_nd) return Picks::of_tuples(shape, indices, 0);
  if (&op == &ops::scatter_elements) {
    const int64_t axis = context.attributes<ScatterElementsAttributes>().axis;
    return Picks::of_elements(shape, indices, normalise_axis(axis, context.output().rank()));
  }
  const auto& attributes = context.attributes<ScatterAttributes>();
  Picks picks =
      attributes.has_tuples ? Picks::of_tuples(shape, indices, 0) : Picks::of_slices(shape, indices, 0);
  picks.counts_from_end = false;
  picks.skips_bad_indices = attributes.skips_bad_indices;
  return picks;
}

class ScatterKernel final : public Kernel {
 public:
  ScatterKernel(const Op* op, CombineLoop loop) : op_(op), loop_(loop) {}

  void run(KernelContext& context) const override {
    const Picks picks = scattered_picks(*op_, context);
    const TensorView& updates = context.input(2);
    if (updates.rank() == 0 && picks.slice_length > 1) return op_->kernel(context);
    copy_whole(*context.workers, context.input(0), context.output());
    if (!scatter_picks(*context.workers, picks, loop_, updates, context.output())) op_->kernel(context);
  }

 private:
  const Op* op_;
  CombineLoop loop_;
};

void stitch(KernelContext& context) {
  const TensorView& output = context.output();
  const int pieces = context.input_count() / 2;
  constexpr int64_t zero = 0;
  fill_elements(context.workers, output.type, &zero, output.data, output.size());
  for (int piece = 0; piece < pieces; ++piece) {
    Picks picks = Picks::of_slices(output.shape, context.input(piece), 0);
    picks.counts_from_end = false;
    if (!scatter_picks(*context.workers, picks, nullptr, context.input(pieces + piece), output))
      return ops::stitch.kernel(context);
  }
}

std::optional<Combine> combine_of(const Node& node) {
  if (node.is(ops::scatter_nd)) return Combine::replace;
  if (node.is(ops::scatter)) return node.attributes<ScatterAttributes>().combine;
  if (node.is(ops::scatter_elements)) return node.attributes<ScatterElementsAttributes>().combine;
  return std::nullopt;
}

}  // namespace

void offer_scatter(const Node& node, std::vector<Offer>& offers) {
  if (node.is(ops::segment_reduce)) return offer_segments(node, offers);
  if (node.is(ops::stitch)) return offers.push_back(simple_offer<FunctionKernel>("movement", 0, stitch));
  const std::optional<Combine> combine = combine_of(node);
  if (!combine) return;
  const CombineLoop loop = combine_loop_for(*combine, node.output().type().element);
  if (loop == nullptr && combine != Combine::replace) return;
  offers.push_back(simple_offer<ScatterKernel>("movement", input_bit(0), &node.op(), loop));
}

}  // namespace graphmill::vector
