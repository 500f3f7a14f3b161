// Attention, one head at a time. A task packs the head's keys and values, and then takes a few query rows at
// a time through both products, so the scores never leave the cache and never exist for all rows at once.
#include "ops/attention.h"

#include <array>
#include <numeric>

#include "engines/vector/matrix/attention_weights.h"
#include "engines/vector/matrix/product.h"
#include "engines/vector/simple_offer.h"

namespace graphmill::vector {
namespace {

constexpr int mask_input = 3;
constexpr int64_t most_block_rows = 4 * tile_rows;

// The sizes of one run, and how it is shared out.
struct AttentionPlan {
  AttentionPlan(const KernelContext& context, const AttentionAttributes& attributes,
                const PanelProduct& product)
      : rows(context.input(0).shape[1]),
        length(context.input(1).shape[1]),
        keys{product, attributes.head_size, length},
        values{product, length, attributes.value_head_size},
        score_stride(round_up(length, product.lanes)) {
    const int64_t heads = context.output().shape[0] * attributes.heads;
    threads = threads_for(heads * round_up(rows, tile_rows) * (keys.size() + values.size()),
                          context.workers->count());
    // Threads that share a head each pack it, so that is only for heads that do not go round.
    if (heads < int64_t{4} * threads) {
      parts = std::clamp<int64_t>(rows / most_block_rows, 1, threads / std::gcd(heads, threads));
    }
    tasks = heads * parts;
    slot_bytes = align_up((keys.size() + values.size() + std::min(rows, most_block_rows) * score_stride) *
                          sizeof(float));
  }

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

// Along [batch, heads, rows, length], with 0 where the mask broadcasts.
std::array<int64_t, 4> mask_strides(const TensorView& mask) {
  std::array<int64_t, 4> strides{};
  int64_t stride = 1;
  for (int back = 1; back <= mask.rank(); ++back) {
    const int64_t size = mask.shape[mask.rank() - back];
    strides[4 - back] = size == 1 ? 0 : stride;
    stride *= size;
  }
  return strides;
}

// The columns of one head in a tensor [batch, rows, width].
struct Head {
  Head(const TensorView& tensor, int64_t batch, int64_t first_column)
      : stride(tensor.shape[2]), data(tensor.as<float>() + batch * tensor.shape[1] * stride + first_column) {}

  int64_t stride;
  float* data;
};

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
    const int64_t head_size = attributes_.head_size;
    const Head queries(context.input(0), batch, attributes_.query_offset + head * head_size);
    const Head keys(context.input(1), batch, attributes_.key_offset + head * head_size);
    const Head values(context.input(2), batch, attributes_.value_offset + head * attributes_.value_head_size);
    const Head output(context.output(), batch, head * attributes_.value_head_size);

    PackedMatrix packed_keys = plan.keys;
    PackedMatrix packed_values = plan.values;
    packed_keys.data = scratch;
    packed_values.data = scratch + packed_keys.size();
    pack_transposed(keys.data, keys.stride, packed_keys);
    pack_rows(values.data, values.stride, packed_values);

    Scores scores{.data = packed_values.data + packed_values.size(),
                  .length = plan.length,
                  .stride = plan.score_stride,
                  .scale = attributes_.scale,
                  .zero_nan = attributes_.zero_nan};
    for (int64_t first = rows.first; first < rows.end; first += most_block_rows) {
      scores.rows = std::min(most_block_rows, rows.end - first);
      if (context.has_input(mask_input)) {
        const TensorView& mask = context.input(mask_input);
        const std::array<int64_t, 4> strides = mask_strides(mask);
        scores.mask = mask.as<float>() + batch * strides[0] + head * strides[1] + first * strides[2];
        scores.mask_row_stride = strides[2];
        scores.mask_column_stride = strides[3];
      }
      multiply({.count = scores.rows,
                .depth = head_size,
                .data = queries.data + first * queries.stride,
                .stride = queries.stride},
               packed_keys, {0, packed_keys.panels()}, {scores.data, scores.stride});
      weigh_scores_(scores);
      multiply({.count = scores.rows, .depth = plan.length, .data = scores.data, .stride = scores.stride},
               packed_values, {0, packed_values.panels()},
               {output.data + first * output.stride, output.stride});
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
