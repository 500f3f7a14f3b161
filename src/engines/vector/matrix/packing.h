// The right side of a product, rearranged into the panels that the leaf loop reads from start to end.
#pragma once

#include <algorithm>

#include "engines/engine.h"
#include "engines/vector/matrix/panel_matmul.h"
#include "engines/vector/matrix/tasks.h"

namespace graphmill::vector {

struct MatrixStack;

// Panels follow each other, and all but the last are product.panel_width wide.
struct PackedMatrix {
  PanelMatmul product;
  int64_t depth = 0;
  int64_t columns = 0;
  float* data = nullptr;

  // The same shape in that memory.
  PackedMatrix at(const float* memory) const { return {product, depth, columns, const_cast<float*>(memory)}; }
  int64_t size() const { return depth * round_up(columns, product.lanes); }
  int64_t panels() const { return divide_up(columns, product.panel_width); }
  int64_t first_column(int64_t panel) const { return panel * product.panel_width; }
  int64_t columns_in(int64_t panel) const {
    return std::min(product.panel_width, columns - first_column(panel));
  }
  int64_t padded_width(int64_t panel) const { return round_up(columns_in(panel), product.lanes); }
  float* panel_data(int64_t panel) const { return data + first_column(panel) * depth; }
  // Some rows of one panel, as a matrix of their own.
  PackedMatrix part_of_panel(int64_t panel, int64_t first_row, int64_t rows) const {
    return {product, rows, columns_in(panel), panel_data(panel) + first_row * padded_width(panel)};
  }
};

// Points `matrix` at memory for `count` matrices of its size, which `fill` writes unless the packer has them.
inline std::shared_ptr<void> pack_with(Packer& packer, PackedMatrix& matrix, int64_t count,
                                       absl::FunctionRef<void()> fill) {
  std::shared_ptr<void> storage = packer.pack(count * matrix.size() * sizeof(float), [&](void* memory) {
    matrix.data = static_cast<float*>(memory);
    fill();
  });
  matrix.data = static_cast<float*>(storage.get());
  return storage;
}

// Packs weights that are not constant: into the step's cache, if it has one and they have changed, and into
// `scratch` if it has none. With a cache, only `fill` may read them.
inline float* pack_for_run(const KernelContext& context, int64_t floats, void* scratch,
                           absl::FunctionRef<void(float*)> fill) {
  const auto fill_memory = [&](void* memory) { fill(static_cast<float*>(memory)); };
  if (context.weight_cache != nullptr)
    return static_cast<float*>(context.weight_cache->pack(floats * sizeof(float), fill_memory).get());
  fill_memory(scratch);
  return static_cast<float*>(scratch);
}

// From a matrix [depth, columns] whose rows are `stride` apart.
void pack_rows(const float* source, int64_t stride, const PackedMatrix& target);

// From a matrix [columns, depth] whose rows are `stride` apart. With several taps each row is
// [channel, tap], as filters are stored, and becomes [tap, channel], as channels-last images are read.
void pack_transposed(const float* source, int64_t stride, const PackedMatrix& target, int64_t taps = 1);

// Packs target.columns of the columns of one of the side's matrices, from `first` on.
void pack_columns(const MatrixStack& side, const float* matrix, int64_t first, const PackedMatrix& target);

// From a matrix [rows, columns] whose rows are `stride` apart, to a dense one [columns, rows].
void transpose_matrix(const float* source, int64_t stride, int64_t rows, int64_t columns, float* target);

}  // namespace graphmill::vector
