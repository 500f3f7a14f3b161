// Ops on the diagonals of matrices. Diagonal k holds the elements whose column is their row plus k.
#include "import/tensorflow/converters/array_pieces.h"
#include "ops/binary.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/reduction.h"

namespace graphmill::tensorflow {
namespace {

using compose::reshape;

// A column and a row of indices, which broadcast to a matrix.
struct Grid {
  Value* rows;
  Value* columns;
};

Grid grid_of(NodeContext& node, Value* row_count, Value* column_count) {
  return {with_axis(node, indices_below(node, row_count), 1), indices_below(node, column_count)};
}

Grid grid_of(NodeContext& node, Value* matrices) {
  return grid_of(node, length_on(node, matrices, -2), length_on(node, matrices, -1));
}

// The first versions of the ops lack this input.
int64_t chosen_diagonal(const NodeContext& node, int index) {
  if (index >= node.input_count()) return 0;
  const Shape band = node.required_integers(index, "the diagonal");
  if (band.empty() || band.size() > 2) fail(ErrorKind::bad_model, "k must have one or two elements");
  if (band.front() != band.back())
    fail(ErrorKind::unsupported, "a band of several diagonals is not supported");
  if (band.front() != static_cast<int32_t>(band.front())) fail(ErrorKind::bad_model, "k must fit int32");
  return band.front();
}

// What is left of a size once the rows or columns that a diagonal misses are taken off.
Value* without_missed(NodeContext& node, Value* size, int64_t missed) {
  return node.add(ops::sub, {size, integer_scalar(node, std::max<int64_t>(missed, 0))});
}

Value* diagonal_length(NodeContext& node, Value* rows, Value* columns, int64_t k) {
  return node.add(ops::min, {without_missed(node, rows, -k), without_missed(node, columns, k)});
}

Value* with_diagonal(NodeContext& node, Value* others, Value* diagonals, Value* rows, Value* columns,
                     int64_t k) {
  Value* length = diagonal_length(node, rows, columns, k);
  // Fails unless the diagonals have that length.
  diagonals = reshape(node, diagonals, {sizes_between(node, diagonals, 0, -1), flattened(node, length)});
  const Grid grid = grid_of(node, rows, columns);
  Value* offsets = node.add(ops::sub, {grid.columns, grid.rows});
  Value* is_on_diagonal = node.add(ops::equal, {offsets, integer_scalar(node, k)});
  Value* places =
      node.add(ops::where, {is_on_diagonal, k < 0 ? grid.columns : grid.rows, integer_scalar(node, 0)});
  return node.add(ops::where,
                  {is_on_diagonal, node.add(ops::gather, {diagonals, places}, AxisAttributes{-1}), others});
}

Value* diagonals_of(NodeContext& node, Value* matrices, int64_t k) {
  Value* rows = length_on(node, matrices, -2);
  Value* columns = length_on(node, matrices, -1);
  Value* steps = indices_below(node, diagonal_length(node, rows, columns, k));
  const auto shifted = [&](int64_t by) {
    return node.add(ops::add, {steps, integer_scalar(node, std::max<int64_t>(by, 0))});
  };
  Value* places = node.add(ops::add, {node.add(ops::mul, {shifted(-k), columns}), shifted(k)});
  Value* area = flattened(node, node.add(ops::mul, {rows, columns}));
  Value* elements = reshape(node, matrices, {sizes_between(node, matrices, 0, -2), area});
  return node.add(ops::gather, {elements, places}, AxisAttributes{-1});
}

Outputs diag(NodeContext& node) {
  Value* x = node.input(0);
  Value* count = element_count_value(node, x);
  Value* shape = node.add(ops::shape_of, {x});
  return {reshape(node, with_diagonal(node, zero_like(node, x), flattened(node, x), count, count, 0),
                  {shape, shape})};
}

Outputs diag_part(NodeContext& node) {
  Value* x = node.input(0);
  const Outputs halves =
      node.add_all(ops::split, {node.add(ops::shape_of, {x})}, SplitAttributes{.parts = 2});
  Value* side = node.add(ops::reduce, {halves[0]}, ReduceAttributes{Reduction::product});
  return {reshape(node, diagonals_of(node, reshape(node, x, {side, side}), 0), {halves[1]})};
}

// With neither size given the matrix is square; with one, the other is the least that holds the diagonal.
Outputs matrix_diag(NodeContext& node) {
  Value* x = node.input(0);
  Value* length = length_on(node, x, -1);
  if (node.input_count() == 1) return {with_diagonal(node, zero_like(node, x), x, length, length, 0)};
  const int64_t k = chosen_diagonal(node, 1);
  Value* given_rows = node.cast(node.input(2), ElementType::int64);
  Value* given_columns = node.cast(node.input(3), ElementType::int64);
  Value* lacks_rows = node.add(ops::equal, {given_rows, integer_scalar(node, -1)});
  Value* lacks_columns = node.add(ops::equal, {given_columns, integer_scalar(node, -1)});
  Value* is_square = node.add(ops::logical_and, {lacks_rows, lacks_columns});
  const auto size_of_side = [&](Value* is_lacking, Value* given, int64_t missed) {
    Value* extra = node.add(ops::where, {is_square, integer_scalar(node, std::abs(k)),
                                         integer_scalar(node, std::max<int64_t>(missed, 0))});
    return node.add(ops::where, {is_lacking, node.add(ops::add, {length, extra}), given});
  };
  return {with_diagonal(node, node.input(4), x, size_of_side(lacks_rows, given_rows, -k),
                        size_of_side(lacks_columns, given_columns, k), k)};
}

Outputs matrix_diag_part(NodeContext& node) {
  return {diagonals_of(node, node.input(0), chosen_diagonal(node, 1))};
}

Outputs matrix_set_diag(NodeContext& node) {
  Value* x = node.input(0);
  return {with_diagonal(node, x, node.input(1), length_on(node, x, -2), length_on(node, x, -1),
                        chosen_diagonal(node, 2))};
}

// A negative width keeps the whole triangle.
Outputs matrix_band_part(NodeContext& node) {
  Value* x = node.input(0);
  const Grid grid = grid_of(node, x);
  const auto is_within = [&](Value* from, Value* to, Value* given_width) {
    Value* width = node.cast(given_width, ElementType::int64);
    Value* is_near = node.add(ops::less_or_equal, {node.add(ops::sub, {to, from}), width});
    return node.add(ops::logical_or, {is_near, node.add(ops::less, {width, integer_scalar(node, 0)})});
  };
  Value* is_kept = node.add(ops::logical_and, {is_within(grid.columns, grid.rows, node.input(1)),
                                               is_within(grid.rows, grid.columns, node.input(2))});
  return {node.add(ops::where, {is_kept, x, zero_like(node, x)})};
}

}  // namespace

void add_diagonal_converters(ConverterTable& table) {
  table.insert({
      {"Diag", {diag}},
      {"DiagPart", {diag_part}},
      {"MatrixBandPart", {matrix_band_part}},
      {"MatrixDiag", {matrix_diag}},
      {"MatrixDiagPart", {matrix_diag_part}},
      {"MatrixDiagPartV2", {matrix_diag_part}},
      {"MatrixDiagPartV3", {matrix_diag_part}},
      {"MatrixDiagV2", {matrix_diag}},
      {"MatrixDiagV3", {matrix_diag}},
      {"MatrixSetDiag", {matrix_set_diag}},
      {"MatrixSetDiagV2", {matrix_set_diag}},
      {"MatrixSetDiagV3", {matrix_set_diag}},
  });
}

}  // namespace graphmill::tensorflow
