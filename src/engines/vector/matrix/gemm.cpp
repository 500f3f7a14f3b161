// Dense and MatMul. Constant weights are packed once, and any other right side a few panels at a time, or for
// a few rows not at all.
#include "engines/vector/amx.h"
#include "engines/vector/matrix/epilogue.h"
#include "engines/vector/matrix/matmul.h"
#include "engines/vector/matrix/row_matmul.h"
#include "engines/vector/simple_offer.h"
#include "ops/linalg/matmul.h"

namespace graphmill::vector {
namespace {

struct GemmOptions {
  bool transpose_left;
  bool transpose_right;
  Activation activation;
  bool may_use_amx = false;
};

// A stack of matrices, as one side of a product reads it. A side of rank 1 is a single row or column.
struct Operand {
  Operand(const TensorView& tensor, bool depth_is_last)
      : data(tensor.as<float>()),
        batch_shape(tensor.shape.data(), std::max(tensor.rank() - 2, 0)),
        depth_last(depth_is_last || tensor.rank() == 1),
        depth(tensor.shape[tensor.rank() - (depth_last ? 1 : 2)]),
        length(tensor.rank() == 1 ? 1 : tensor.shape[tensor.rank() - (depth_last ? 2 : 1)]) {}

  // The matrix that broadcasts to matrix `index` of a result with these leading axes.
  const float* matrix(int64_t index, std::span<const int64_t> result_shape) const {
    int64_t offset = 0;
    int64_t stride = depth * length;
    for (size_t back = 1; back <= batch_shape.size(); ++back) {
      const int64_t size = batch_shape[batch_shape.size() - back];
      if (size != 1) offset += index % size * stride;
      index /= result_shape[result_shape.size() - back];
      stride *= size;
    }
    return data + offset;
  }

  // Packs target.columns of the matrix's columns, from `first` on.
  void pack(const float* matrix, int64_t first, const PackedMatrix& target) const {
    if (depth_last) {
      pack_transposed(matrix + first * depth, depth, target);
    } else {
      pack_rows(matrix + first, length, target);
    }
  }

  const float* data;
  std::span<const int64_t> batch_shape;
  bool depth_last;
  int64_t depth;
  int64_t length;  // The rows of a left side, or the columns of a right side.
};

class PackedGemmKernel final : public Kernel {
 public:
  PackedGemmKernel(const Operand& weights, const GemmOptions& options, Packer& packer)
      : options_(options), packed_{best_panel_matmul(), weights.depth, weights.length} {
    storage_ = pack_with(packer, packed_, 1, [&] { weights.pack(weights.data, 0, packed_); });
  }

  size_t scratch_bytes(const KernelContext& context) const override {
    const MatmulTasks tasks = split(context);
    return slots_for(tasks.threads(), tasks.count(), context.workers->count()) * tasks.scratch_bytes();
  }

  void run(KernelContext& context) const override {
    const float* input = context.input(0).as<float>();
    const int64_t depth = packed_.depth;
    const Destination destination = destination_of(context, packed_.columns, options_.activation);
    const MatmulTasks tasks = split(context);
    run_tasks(*context.workers, tasks.threads(), tasks.count(), [&](int64_t index, int slot) {
      const auto [batch, rows, panels] = tasks[index];
      tasks.multiply(
          {.count = rows.size(), .depth = depth, .data = input + rows.first * depth, .stride = depth},
          packed_, panels, destination.at(rows.first, 0), context.scratch + slot * tasks.scratch_bytes());
    });
  }

 private:
  MatmulTasks split(const KernelContext& context) const {
    return {1, context.output().size() / packed_.columns, packed_, context.workers->count(),
            options_.may_use_amx};
  }

  GemmOptions options_;
  PackedMatrix packed_;
  std::shared_ptr<void> storage_;
};

// One run's product of two variable operands.
class BatchedMatmul {
 public:
  BatchedMatmul(const KernelContext& context, const GemmOptions& options, const PanelMatmul& product)
      : left_(context.input(0), !options.transpose_left),
        right_(context.input(1), options.transpose_right),
        batch_shape_(context.output().shape.data(),
                     std::max(left_.batch_shape.size(), right_.batch_shape.size())),
        shares_right_(left_.depth_last && element_count(right_.batch_shape) == 1),
        rows_(shares_right_ ? element_count(batch_shape_) * left_.length : left_.length),
        unpacked_{product, right_.depth, right_.length},
        tasks_(shares_right_ ? 1 : element_count(batch_shape_), rows_, unpacked_, context.workers->count(),
               options.may_use_amx),
        panel_bytes_(packs() ? align_up(right_.depth * packed_width() * sizeof(float)) : 0),
        slot_bytes_(panel_bytes_ + tasks_.scratch_bytes() +
                    (left_.depth_last ? 0 : align_up(tasks_.max_rows() * left_.depth * sizeof(float)))) {}

  size_t scratch_bytes(int threads) const {
    return slots_for(tasks_.threads(), tasks_.count(), threads) * slot_bytes_;
  }

  void run(KernelContext& context, const Activation& activation) const {
    const Destination destination = destination_of(context, right_.length, activation);
    run_tasks(*context.workers, tasks_.threads(), tasks_.count(), [&](int64_t index, int slot) {
      const auto [batch, rows, panels] = tasks_[index];
      std::byte* scratch = context.scratch + slot * slot_bytes_;
      std::byte* spare = scratch + panel_bytes_;
      const LeftRows left = left_rows(batch, rows, reinterpret_cast<float*>(spare + tasks_.scratch_bytes()));
      const float* right = right_.matrix(batch, batch_shape_);
      if (!packs())
        return multiply_unpacked(left, right, panels, destination.at(batch * rows_ + rows.first, 0));
      for (int64_t panel = panels.first; panel < panels.end; panel += panels_at_once()) {
        const int64_t first = unpacked_.first_column(panel);
        const int64_t end = unpacked_.first_column(std::min(panels.end, panel + panels_at_once()));
        const PackedMatrix packed{unpacked_.product, right_.depth, std::min(end, right_.length) - first,
                                  reinterpret_cast<float*>(scratch)};
        right_.pack(right, first, packed);
        tasks_.multiply(left, packed, {0, packed.panels()}, destination.at(batch * rows_ + rows.first, first),
                        spare);
      }
    });
  }

 private:
  bool packs() const { return rows_ > max_unpacked_rows; }
  // AMX cuts the left rows anew for each call.
  int64_t panels_at_once() const { return tasks_.uses_amx() ? 4 : 1; }
  int64_t packed_width() const {
    return std::min(unpacked_.first_column(panels_at_once()),
                    round_up(right_.length, unpacked_.product.lanes));
  }

  void multiply_unpacked(const LeftRows& left, const float* right, Range panels,
                         const Destination& destination) const {
    const StridedMatrix rows{left.data, left.count, left.depth, left.stride};
    const int64_t first = unpacked_.first_column(panels.first);
    const int64_t columns = std::min(unpacked_.first_column(panels.end), right_.length) - first;
    if (right_.depth_last) {
      multiply_rows_by_transposed(rows, {right + first * left.depth, columns, left.depth, left.depth},
                                  destination.at(0, first));
    } else {
      multiply_rows(rows, {right + first, left.depth, columns, right_.length}, destination.at(0, first));
    }
  }

  LeftRows left_rows(int64_t batch, Range rows, float* scratch) const {
    const float* matrix = left_.matrix(batch, batch_shape_);
    const int64_t depth = left_.depth;
    if (!left_.depth_last) transpose_matrix(matrix + rows.first, left_.length, depth, rows.size(), scratch);
    return {.count = rows.size(),
            .depth = depth,
            .data = left_.depth_last ? matrix + rows.first * depth : scratch,
            .stride = depth};
  }

  Operand left_;
  Operand right_;
  std::span<const int64_t> batch_shape_;
  bool shares_right_;  // Then the left matrices are taken as one tall one.
  int64_t rows_;
  PackedMatrix unpacked_;
  MatmulTasks tasks_;
  // A slot of scratch holds the packed panels, what the product needs, and then the left rows if they need
  // transposing.
  size_t panel_bytes_;
  size_t slot_bytes_;
};

class BatchedGemmKernel final : public Kernel {
 public:
  explicit BatchedGemmKernel(const GemmOptions& options) : options_(options) {}

  size_t scratch_bytes(const KernelContext& context) const override {
    return BatchedMatmul(context, options_, product_).scratch_bytes(context.workers->count());
  }

  void run(KernelContext& context) const override {
    BatchedMatmul(context, options_, product_).run(context, options_.activation);
  }

 private:
  GemmOptions options_;
  PanelMatmul product_ = best_panel_matmul();
};

GemmOptions options_of(const Node& node) {
  if (node.is(ops::dense)) {
    const auto& dense = node.attributes<DenseAttributes>();
    return {false, dense.transpose_weights, dense.activation};
  }
  const auto& mat_mul = node.attributes<MatMulAttributes>();
  return {mat_mul.transpose_left, mat_mul.transpose_right, {}};
}

Offer gemm_offer(const Node& node, bool may_use_amx) {
  GemmOptions options = options_of(node);
  options.may_use_amx = may_use_amx;
  Offer offer = simple_offer<BatchedGemmKernel>("gemm", input_bit(residual_input), options);
  if (may_use_amx) offer.extension = amx_extension;
  const Tensor* weights = node.input(weights_input).constant();
  if (weights != nullptr && weights->rank() <= 2 && weights->size() > 0 && !options.transpose_left) {
    offer.packed_inputs = input_bit(weights_input);
    offer.build = [=](Packer& packer) {
      return std::make_unique<PackedGemmKernel>(Operand(*weights, options.transpose_right), options, packer);
    };
  }
  return offer;
}

}  // namespace

void offer_gemm(const Node& node, std::vector<Offer>& offers) {
  if (!node.is(ops::dense) && !node.is(ops::mat_mul)) return;
  if (!is_float32(node.output())) return;
  if (has_amx()) offers.push_back(gemm_offer(node, true));
  offers.push_back(gemm_offer(node, false));
}

}  // namespace graphmill::vector
