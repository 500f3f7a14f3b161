// The "transpose" family: any permutation of any element type, as a batch of matrix transposes.
#include <algorithm>
#include <cstring>

#include "engines/cache_sizes.h"
#include "engines/vector/loop_nest.h"
#include "engines/vector/simple_offer.h"
#include "engines/vector/movement/transpose_loops.h"
#include "ops/common/type_rules.h"
#include "ops/shape/movement.h"

namespace graphmill::vector {
namespace {

// The positions of the two tensors in a loop's strides.
constexpr int source = 0;
constexpr int target = 1;

constexpr int64_t block_side = 32;

// The loops over the output's axes, with strides in bytes.
LoopNest permuted_loops(const KernelContext& context) {
  const TensorView& input = context.input(0);
  const TensorView& output = context.output();
  const Shape& permutation = context.attributes<TransposeAttributes>().permutation;
  const Shape source_strides = strides_of(input.shape);
  const Shape target_strides = strides_of(output.shape);
  const auto bytes = static_cast<int64_t>(size_of(input.type));
  const int rank = input.rank();
  LoopNest nest;
  for (int axis = 0; axis < rank; ++axis) {
    const int from = permutation.empty() ? rank - 1 - axis : normalise_axis(permutation[axis], rank);
    nest.add_inner({output.shape[axis], {source_strides[from] * bytes, target_strides[axis] * bytes}});
  }
  return nest;
}

class TransposeKernel final : public Kernel {
 public:
  void run(KernelContext& context) const override {
    const auto* input = context.input(0).as<std::byte>();
    auto* output = context.output().as<std::byte>();
    LoopNest matrices = permuted_loops(context);
    auto element_bytes = static_cast<int64_t>(size_of(context.output().type));
    const auto is_consecutive = [&](const Loop& loop) { return loop.strides[source] == element_bytes; };
    // Elements that stay together move as one.
    if (!matrices.loops.empty() && is_consecutive(matrices.loops.back()))
      element_bytes *= matrices.take_inner().size;
    if (matrices.loops.empty()) {
      std::memcpy(output, input, element_bytes);
      return;
    }

    const Loop rows = matrices.take_inner();
    const auto consecutive = std::ranges::find_if(matrices.loops, is_consecutive);
    const Loop columns = *consecutive;
    matrices.loops.erase(consecutive);

    // A block and its transpose fit the first-level cache together.
    const int64_t block_bytes = machine_caches().first_level_budget() / 4;
    // Where one side is short, the other grows to fill the block.
    const int64_t area = std::max<int64_t>(1, block_bytes / element_bytes);
    const auto side_beside = [&](int64_t other) {
      return std::max(block_side, area / other / block_side * block_side);
    };
    const int64_t block_columns = std::min(columns.size, side_beside(std::min(rows.size, 2 * block_side)));
    const int64_t block_rows = std::min(rows.size, side_beside(block_columns));
    const int64_t row_blocks = (rows.size + block_rows - 1) / block_rows;
    const int64_t column_blocks = (columns.size + block_columns - 1) / block_columns;
    const int64_t matrix_count = context.output().bytes() / (rows.size * columns.size * element_bytes);
    const int64_t block_cost =
        block_rows * block_columns * std::max<int64_t>(2, element_bytes / sizeof(float));

    const auto move_blocks = [&](int64_t begin, int64_t end) {
      for (int64_t block = begin; block < end; ++block) {
        const int64_t row = block % row_blocks * block_rows;
        const int64_t column = block / row_blocks % column_blocks * block_columns;
        const Offsets matrix = matrices.offsets_at(block / row_blocks / column_blocks);
        const auto corner = [&](int tensor) {
          return matrix[tensor] + row * rows.strides[tensor] + column * columns.strides[tensor];
        };
        transpose_block({input + corner(source), output + corner(target),
                         std::min(block_rows, rows.size - row),
                         std::min(block_columns, columns.size - column), rows.strides[source],
                         columns.strides[target], element_bytes});
      }
    };
    for_each_range(*context.workers, matrix_count * column_blocks * row_blocks, block_cost, move_blocks);
  }
};

}  // namespace

void offer_transpose(const Node& node, std::vector<Offer>& offers) {
  if (node.is(ops::transpose)) offers.push_back(simple_offer<TransposeKernel>("transpose", 0));
}

}  // namespace graphmill::vector
