// Attention, one head at a time. A task packs the head's keys and values, and then takes a few query rows at
// a time through both products, so the scores never leave the cache and never exist for all rows at once.
#include "ops/nn/attention.h"

#include <array>
#include <numeric>

#include "base/float_mode.h"
#include "engines/vector/matrix/attention_weights.h"
#include "engines/vector/matrix/matmul.h"
#include "engines/vector/matrix/row_matmul.h"
#include "engines/vector/simple_offer.h"

namespace graphmill::vector {
namespace {

constexpr int64_t max_block_rows = 4 * tile_rows;

// The sizes of one run, and how it is shared out.
struct AttentionPlan {
  AttentionPlan(const KernelContext& context, const AttentionAttributes& attributes,
                const PanelMatmul& product)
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
      parts = std::clamp<int64_t>(rows / max_block_rows, 1, threads / std::gcd(heads, threads));
    }
    tasks = heads * parts;
    const int64_t packed = packs() ? keys.size() + values.size() : 0;
    slot_bytes = align_up((packed + std::min(rows, max_block_rows) * score_stride) * sizeof(float));
  }

  bool packs() const { return rows > max_unpacked_rows; }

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
    const FlushedSubnormals flushed;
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

    std::array<float, max_block_rows> totals;
    Scores scores{.data = scratch,
                  .length = plan.length,
                  .stride = plan.score_stride,
                  .scale = attributes_.scale,
                  .zero_nan = attributes_.zero_nan,
                  .hidden_score = attributes_.hidden_score,
                  .totals = totals.data()};
    const auto weigh = [&](int64_t first, int64_t count) {
      scores.rows = count;
      scores.mask = mask_of<float>(context, attention_mask_input, batch, head, first);
      scores.visible = mask_of<uint8_t>(context, attention_visible_input, batch, head, first);
      scores.zeroed = mask_of<uint8_t>(context, attention_zeroed_input, batch, head, first);
      leaves_.weigh_scores(scores);
    };
    if (!plan.packs()) {
      multiply_rows_by_transposed(
          {queries.data + rows.first * queries.stride, rows.size(), size, queries.stride}, keys,
          {scores.data, scores.stride});
      weigh(rows.first, rows.size());
      average_values(scores, value_size, output.at(rows.first, 0),
                     [&](const float* weights, int64_t count, const Destination& target) {
                       multiply_rows({weights, count, plan.length, scores.stride}, values, target);
                     });
      return;
    }

    const PackedMatrix packed_keys = plan.keys.at(scratch);
    const PackedMatrix packed_values = plan.values.at(scratch + packed_keys.size());
    pack_transposed(keys.data, keys.stride, packed_keys);
    pack_rows(values.data, values.stride, packed_values);
    scores.data = packed_values.data + packed_values.size();
    for (int64_t first = rows.first; first < rows.end; first += max_block_rows) {
      const int64_t count = std::min(max_block_rows, rows.end - first);
      multiply({.count = count,
                .depth = size,
                .data = queries.data + first * queries.stride,
                .stride = queries.stride},
               packed_keys, {0, packed_keys.panels()}, {scores.data, scores.stride});
      weigh(first, count);
      average_values(scores, value_size, output.at(first, 0),
                     [&](const float* weights, int64_t height, const Destination& target) {
                       multiply(
                           {.count = height, .depth = plan.length, .data = weights, .stride = scores.stride},
                           packed_values, {0, packed_values.panels()}, target);
                     });
    }
  }

  // sum_values(weights, rows, destination) multiplies rows of weights by the values. Huge values overflow in
  // a sum that is divided only afterwards, so such a row is summed again with its weights divided first.
  template <typename SumValues>
  void average_values(const Scores& scores, int64_t columns, const Destination& output,
                      const SumValues& sum_values) const {
    static_assert(max_block_rows <= 32);
    const std::span<const float> totals(scores.totals, scores.rows);
    sum_values(scores.data, scores.rows, output);
    const ExactSubnormals exact;
    const uint32_t not_finite = leaves_.divide_rows(output.output, output.stride, columns, totals);
    for (int64_t row = 0; not_finite >> row != 0; ++row) {
      if ((not_finite >> row & 1) == 0) continue;
      float* weights = scores.data + row * scores.stride;
      leaves_.divide_rows(weights, 0, scores.length, totals.subspan(row, 1));
      sum_values(weights, 1, output.at(row, 0));
    }
  }

  AttentionAttributes attributes_;
  PanelMatmul product_ = best_panel_matmul();
  AttentionLeaves leaves_ = best_attention_leaves();
};

}  // namespace

void offer_attention(const Node& node, std::vector<Offer>& offers) {
  if (!node.is(ops::attention) || !is_float32(node.output())) return;
  offers.push_back(simple_offer<AttentionKernel>("attention", 0, node.attributes<AttentionAttributes>()));
}

}  // namespace graphmill::vector
