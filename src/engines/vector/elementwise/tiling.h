// Takes a tile program over tensors that may broadcast, or be transposed or cut.
#pragma once

#include "base/workers.h"
#include "engines/vector/elementwise/tile_program.h"

namespace graphmill::vector {

// An output may be an input of its type and shape, if only the last instruction writes it. A fold needs the
// scratch memory that a Tiling asks for.
void run_tiles(const TileProgram& program, std::span<const TensorView* const> inputs,
               std::span<const TensorView> outputs, Workers& workers, std::byte* scratch);

// The positions as planes of rows of columns, for the shapes of one run. A tile is a block of one plane.
class Tiling {
 public:
  Tiling(const TileProgram& program, std::span<const TensorView* const> inputs,
         std::span<const TensorView> outputs);

  size_t scratch_bytes() const;
  void run(Workers& workers, std::byte* scratch) &&;
  // Only some positions: `rows` stretches of `columns`, which start `stride` apart in row-major order.
  void run_block(int64_t first, int64_t stride, int64_t rows, int64_t columns) const;

  // In bytes, for each of the program's ports.
  using Offsets = std::array<int64_t, max_tile_tensors>;

 private:
  struct Axis {
    int64_t size = 1;
    Offsets strides = {};
  };

  class TileRunner;

  void add_input(int port, const TensorView& input);
  void merge_axes();
  void choose_tile();
  void choose_rows();
  void fold_rows(const std::byte* terms, int64_t rows, int64_t columns, std::byte* folded,
                 int64_t part) const;
  Offsets offsets_at(int64_t plane, int64_t row, int64_t column) const;
  void run_range(int64_t begin, int64_t end, std::byte* folded) const;
  int64_t parts_per_fold() const;

  const TileProgram& program_;
  int ports_;
  std::array<std::byte*, max_tile_tensors> data_;
  Offsets starts_;
  // From the outermost in, without the rows and columns once merged.
  absl::InlinedVector<Axis, 5> axes_;
  Axis rows_;
  Axis columns_;
  int64_t planes_ = 1;
  // How many planes lie between a row and the next, with its own. Their axes are the last of `axes_`.
  int64_t inner_planes_ = 1;
  int64_t tile_rows_ = 1;
  int64_t tile_columns_ = 1;
  bool is_empty_ = false;
  // Whether each tensor's part of a row is consecutive elements, or a single one.
  bool has_dense_rows_ = true;
  const TensorView* folded_ = nullptr;
  int64_t folded_terms_ = 1;
};

}  // namespace graphmill::vector
