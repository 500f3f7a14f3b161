// Attention, one head at a time. A task packs the head's keys and values, and then takes a few query rows at
// a time through both products, so the scores never leave the cache and never exist for all rows at once.
#include "ops/attention.h"

#include <numeric>

#include "engines/vector/matrix/attention_weights.h"
#include "engines/vector/matrix/product.h"
#include "engines/vector/matrix/row_product.h"
#include "engines/vector/simple_offer.h"

namespace graphmill::vector {
namespace {

constexpr int64_t most_block_rows = 4 * tile_rows;

// The sizes of one run, and how it is shared out.
struct AttentionPlan {
  AttentionPlan(const KernelContext& context, const AttentionAttributes& attributes,
                const PanelProduct& product)
      : rows(context.output().shape[1]),
        length(context.input(2).shape.end()[-2]),
        keys{product, attributes.head_size, length},
        values{product, length, attributes.value_head_size},
        score_stride(round_up(length, product.lanes)) {
    const int64_t heads = context.output().shape[0] * attributes.heads;
    threads =
        threads_for(heads * costed_rows(rows) * (keys.size() + values.size()), context.workers->count());
    // Threads that share a head each pack it, so that is only for heads that do not go round.
    if (heads < int64_t{4} * threads) {
      parts = std::clamp<int64_t>(rows / most_block_rows, 1, threads / std::gcd(heads, threads));
    }
    tasks = heads * parts;
    const int64_t packed = packs() ? keys.size() + values.size() : 0;
    slot_bytes = align_up((packed + std::min(rows, most_block_rows) * score_stride) * sizeof(float));
  }

  bool packs() const { return rows > most_unpacked_rows; }

  int64_t rows;
  int64_t length;
  PackedMatrix keys;
  PackedMatrix values;
  int64_t score_stride;
  int threads = 1;
  int64_t parts = 1;  // Of each head's rows.
  int64_t tasks = 0;
  size_t slot_bytes = 0;
};

// The rows of one head's mask from `first_row` on, if there is such a mask.
template <typename T>
ScoreMask<T> mask_of(const KernelContext& context, int index, int64_t batch, int64_t head,
                     int64_t first_row) {
  if (!context.has_input(index)) return {};
  const MaskLayout layout(context.input(index).shape, batch, head);
  return {context.input(index).as<T>() + layout.start + first_row * layout.row_stride, layout.row_stride,
          layout.column_stride != 0};
}

class AttentionKernel final : public Kernel {
 public:
  explicit AttentionKernel(const AttentionAttributes& attributes) : attributes_(attributes) {}

  size_t scratch_bytes(const KernelContext& context) const override {
    const AttentionPlan plan(context, attributes_, product_);
    return slots_for(plan.threads, plan.tasks, context.workers->count()) * plan.slot_bytes;
  }

  void run(KernelContext& context) const override {
    const AttentionPlan plan(context, attributes_, product_);
    run_tasks(*context.workers, plan.threads, plan.tasks, [&](int64_t task, int slot) {
      const int64_t head = task / plan.parts;
      attend(context, plan, head / attributes_.heads, head % attributes_.heads,
             share_of(plan.rows, plan.parts, task % plan.parts),
             reinterpret_cast<float*>(context.scratch + slot * plan.slot_bytes));
    });
  }

 private:
  void attend(const KernelContext& context, const AttentionPlan& plan, int64_t batch, int64_t head,
              Range rows, float* scratch) const {
    const int64_t size = attributes_.head_size;
    const int64_t value_size = attributes_.value_head_size;
    const auto head_of = [&](int input, int64_t offset, int64_t positions, int64_t columns) {
      const HeadLayout layout(context.input(input).shape, attributes_.heads, offset, columns, batch, head);
      return StridedMatrix{context.input(input).as<float>() + layout.start, positions, columns,
                           layout.stride};
    };
    const StridedMatrix queries = head_of(0, attributes_.query_offset, plan.rows, size);
    const StridedMatrix keys = head_of(1, attributes_.key_offset, plan.length, size);
    const StridedMatrix values = head_of(2, attributes_.value_offset, plan.length, value_size);
    const int64_t output_stride = attributes_.heads * value_size;
    const Destination output{
        context.output().as<float>() + batch * plan.rows * output_stride + head * value_size, output_stride};

    Scores scores{.data = scratch,
                  .length = plan.length,
                  .stride = plan.score_stride,
                  .scale = attributes_.scale,
                  .zero_nan = attributes_.zero_nan,
                  .hidden_score = attributes_.hidden_score};
    const auto weigh = [&](int64_t first, int64_t count) {
      scores.rows = count;
      scores.mask = mask_of<float>(context, attention_mask_input, batch, head, first);
      scores.visible = mask_of<uint8_t>(context, attention_visible_input, batch, head, first);
      scores.zeroed = mask_of<uint8_t>(context, attention_zeroed_input, batch, head, first);
      weigh_scores_(scores);
    };
    if (!plan.packs()) {
      multiply_rows_by_transposed(
          {queries.data + rows.first * queries.stride, rows.size(), size, queries.stride}, keys,
          {scores.data, scores.stride});
      weigh(rows.first, rows.size());
      multiply_rows({scores.data, rows.size(), plan.length, scores.stride}, values, output.at(rows.first, 0));
      return;
    }

    const PackedMatrix packed_keys = plan.keys.at(scratch);
    const PackedMatrix packed_values = plan.values.at(scratch + packed_keys.size());
    pack_transposed(keys.data, keys.stride, packed_keys);
    pack_rows(values.data, values.stride, packed_values);
    scores.data = packed_values.data + packed_values.size();
    for (int64_t first = rows.first; first < rows.end; first += most_block_rows) {
      const int64_t count = std::min(most_block_rows, rows.end - first);
      multiply({.count = count,
                .depth = size,
                .data = queries.data + first * queries.stride,
                .stride = queries.stride},
               packed_keys, {0, packed_keys.panels()}, {scores.data, scores.stride});
      weigh(first, count);
      multiply({.count = count, .depth = plan.length, .data = scores.data, .stride = scores.stride},
               packed_values, {0, packed_values.panels()}, output.at(first, 0));
    }
  }

  AttentionAttributes attributes_;
  PanelProduct product_ = best_panel_product();
  WeighScores weigh_scores_ = best_weigh_scores();
};

}  // namespace

void offer_attention(const Node& node, std::vector<Offer>& offers) {
  if (!node.is(ops::attention) || !is_float32(node.output())) return;
  offers.push_back(simple_offer<AttentionKernel>("attention", 0, node.attributes<AttentionAttributes>()));
}

}  // namespace graphmill::vector
