// The "block-gemm" family. A row or two meet the quantised weights in registers. For more, a slice of a panel
// is turned into floats that stay in the cache while all rows pass by.
#include <cstring>

#include "engines/vector/integer/block_weights.h"
#include "engines/vector/matrix/panel_matmul.h"
#include "engines/vector/matrix/tasks.h"
#include "engines/vector/offers.h"
#include "ops/quantised/quantisation.h"

namespace graphmill::vector {
namespace {

constexpr int64_t max_direct_rows = 2;
constexpr int64_t slice_depth = 256;
constexpr int64_t max_task_rows = 192;
constexpr int64_t widest_panel = 64;

class BlockGemmKernel final : public Kernel {
 public:
  BlockGemmKernel(const Tensor& weights, const Tensor& scales, const Tensor& zeros, int64_t bits,
                  Packer& packer)
      : columns_(weights.shape[0]),
        panels_(divide_up(columns_, product_.panel_width)),
        layout_{.bits = bits,
                .blocks = weights.shape[1],
                .words = weights.shape[2] / 4,
                .shared_zero = zeros.size() == 1 ? std::optional(*zeros.as<float>()) : std::nullopt},
        block_(layout_.words * 32 / bits),
        panel_words_(layout_.blocks * (layout_.header_rows() + layout_.words) * product_.panel_width),
        storage_(packer.pack(panels_ * panel_words_ * sizeof(std::uint32_t), [&](void* memory) {
          pack(weights, scales, zeros, static_cast<std::uint32_t*>(memory));
        })) {}

  size_t scratch_bytes(const KernelContext& context) const override {
    const int64_t rows = context.output().size() / columns_;
    return sizeof(float) * (rows <= max_direct_rows
                                ? rows * staged_floats()
                                : context.workers->count() * slice_depth * product_.panel_width);
  }

  void run(KernelContext& context) const override {
    const int64_t rows = context.output().size() / columns_;
    const LeftRows left{.count = rows,
                        .depth = context.input(0).shape.back(),
                        .data = context.input(0).as<float>(),
                        .stride = context.input(0).shape.back()};
    const Destination destination{context.output().as<float>(), columns_,
                                  context.has_input(4) ? context.input(4).as<float>() : nullptr};
    const int threads = threads_for(rows * left.depth * columns_, context.workers->count());
    auto* scratch = reinterpret_cast<float*>(context.scratch);
    if (rows <= max_direct_rows) {
      for (int64_t row = 0; row < rows; ++row)
        stage(left.data + row * left.stride, left.depth, scratch + row * staged_floats());
      run_tasks(*context.workers, threads, panels_,
                [&](int64_t panel, int /*slot*/) { multiply_staged(scratch, rows, panel, destination); });
      return;
    }
    const int64_t row_blocks = divide_up(rows, max_task_rows);
    run_tasks(*context.workers, threads, row_blocks * panels_, [&](int64_t task, int slot) {
      multiply_slices(left, share_of(rows, row_blocks, task / panels_), task % panels_, destination,
                      scratch + slot * slice_depth * product_.panel_width);
    });
  }

 private:
  void pack(const Tensor& weights, const Tensor& scales, const Tensor& zeros, std::uint32_t* target) const {
    const int64_t width = product_.panel_width;
    std::fill_n(target + (panels_ - 1) * panel_words_, panel_words_, 0);
    for (int64_t column = 0; column < columns_; ++column) {
      std::uint32_t* next = target + column / width * panel_words_ + column % width;
      const auto append = [&](const Tensor& source, int64_t word) {
        std::memcpy(next, source.as<std::byte>() + word * sizeof(*next), sizeof(*next));
        next += width;
      };
      for (int64_t block = column * layout_.blocks; block < (column + 1) * layout_.blocks; ++block) {
        append(scales, block);
        if (!layout_.shared_zero) append(zeros, block);
        for (int64_t word = 0; word < layout_.words; ++word) append(weights, block * layout_.words + word);
      }
    }
  }

  BlockPanel panel_at(int64_t index) const {
    BlockPanel panel = layout_;
    panel.data = static_cast<const std::uint32_t*>(storage_.get()) + index * panel_words_;
    return panel;
  }

  Range columns_of(int64_t panel) const {
    return {panel * product_.panel_width, std::min(columns_, (panel + 1) * product_.panel_width)};
  }

  // A staged row is what multiply_row reads: the inputs, and then the sums of their blocks.
  int64_t staged_floats() const { return layout_.blocks * (block_ + 1); }

  void stage(const float* inputs, int64_t depth, float* target) const {
    constexpr int64_t period = 16;
    float factors[period];
    for (int64_t index = 0; index < period; ++index) factors[index] = 1 / place_value(index, layout_.bits);
    float* sums = target + layout_.blocks * block_;
    std::fill(target + depth, sums, 0.0F);
    for (int64_t first = 0; first < depth; first += block_) {
      float sum = 0;
      for (int64_t index = first; index < std::min(depth, first + block_); ++index) {
        sum += inputs[index];
        target[index] = inputs[index] * factors[index & (period - 1)];
      }
      *sums++ = sum;
    }
  }

  void multiply_staged(const float* staged, int64_t rows, int64_t panel,
                       const Destination& destination) const {
    const Range columns = columns_of(panel);
    for (int64_t row = 0; row < rows; ++row, staged += staged_floats()) {
      float results[widest_panel];
      loops_.multiply_row(panel_at(panel), staged, staged + layout_.blocks * block_, results);
      const Destination target = destination.at(row, columns.first);
      for (int64_t index = 0; index < columns.size(); ++index)
        target.output[index] = target.bias != nullptr ? results[index] + target.bias[index] : results[index];
    }
  }

  void multiply_slices(const LeftRows& left, Range rows, int64_t panel, const Destination& destination,
                       float* slice) const {
    const Range columns = columns_of(panel);
    const int64_t per_word = 32 / layout_.bits;
    Destination target = destination.at(rows.first, columns.first);
    for (int64_t first = 0; first < left.depth; first += slice_depth) {
      const int64_t depth = std::min(slice_depth, left.depth - first);
      loops_.expand(panel_at(panel), first / per_word, divide_up(depth, per_word), columns.size(), slice);
      product_.multiply({.count = rows.size(),
                         .depth = depth,
                         .data = left.data + rows.first * left.stride + first,
                         .stride = left.stride},
                        {slice, columns.size()}, target);
      target.bias = nullptr;
      target.addend = target.output;
    }
  }

  PanelMatmul product_ = best_panel_matmul();
  BlockLoops loops_ = best_block_loops();
  int64_t columns_;
  int64_t panels_;
  BlockPanel layout_;
  int64_t block_;
  int64_t panel_words_;
  std::shared_ptr<void> storage_;
};

}  // namespace

void offer_block_gemm(const Node& node, std::vector<Offer>& offers) {
  if (!node.is(ops::block_dense)) return;
  const Tensor* weights = node.input(1).constant();
  const Tensor* scales = node.input(2).constant();
  const Tensor* zeros = node.input(3).constant();
  if (weights == nullptr || scales == nullptr || zeros == nullptr) return;
  if (weights->size() == 0 || weights->shape[2] % 4 != 0) return;
  const int64_t bits = node.attributes<BlockDenseAttributes>().bits;
  // One shared zero point is read even where the packer has the panels, so it keeps its elements.
  const InputSet packed = input_bit(1) | input_bit(2) | (zeros->size() == 1 ? 0 : input_bit(3));
  offers.push_back({"block-gemm", vector_cost, 0, packed, [=](Packer& packer) {
                      return std::make_unique<BlockGemmKernel>(*weights, *scales, *zeros, bits, packer);
                    }});
}

}  // namespace graphmill::vector
