// Ops on the diagonals of matrices. Diagonal k holds the elements whose column is their row plus k.
#include <algorithm>
#include <utility>

#include "import/tensorflow/converters/array_pieces.h"
#include "import/tensorflow/term.h"
#include "ops/elementwise/binary.h"
#include "ops/indexing/indexing.h"
#include "ops/reduction/reduction.h"
#include "ops/shape/movement.h"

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

// The diagonals from `low` to `high`. Several are packed as the rows of a matrix, the highest first.
struct Band {
  int64_t low = 0;
  int64_t high = 0;
  // Whether a short diagonal above or below the main one lies at the end of its row.
  bool upper_at_end = false;
  bool lower_at_end = false;

  int64_t count() const { return high - low + 1; }
};

// The first versions of the ops lack this input, and the second versions the alignment.
Band chosen_band(const NodeContext& node, int index) {
  if (index >= node.input_count()) return {};
  const Shape k = node.required_integers(index, "the diagonal");
  if (k.empty() || k.size() > 2) fail(ErrorKind::bad_model, "k must have one or two elements");
  if (k.front() > k.back() || !std::in_range<int32_t>(k.front()) || !std::in_range<int32_t>(k.back()))
    fail(ErrorKind::bad_model, "k must be in order and fit int32, but is {}", to_string(k));
  const std::string align = node.text("align", node.op().ends_with("V3") ? "RIGHT_LEFT" : "LEFT_LEFT");
  return {k.front(), k.back(), align.starts_with("RIGHT"), align.ends_with("RIGHT")};
}

Term at_least_zero(const Term& x) {
  return x.apply(ops::max, {x.scalar(0)});
}

Term is_below(const Term& index, const Term& limit) {
  return index.scalar(0).apply(ops::less_or_equal, {index}).apply(ops::logical_and, {index < limit});
}

// How a band is packed for matrices of these sizes.
struct Packing {
  Band band;
  Term rows;
  Term columns;

  Term length_of(const Term& k) const {
    return (rows - at_least_zero(0.0 - k)).apply(ops::min, {columns - at_least_zero(k)});
  }
  // The length of the diagonal that is nearest to the main one.
  Term width() const { return length_of(rows.scalar(std::clamp<int64_t>(0, band.low, band.high))); }
  // Where a diagonal starts in its row.
  Term start_of(const Term& k) const {
    const Term slack = width() - length_of(k);
    const Term none = k.scalar(0);
    return (k < none).choose(band.lower_at_end ? slack : none, band.upper_at_end ? slack : none);
  }
};

Packing packing_of(NodeContext& node, Value* matrices, const Band& band = {}) {
  return {band, {node, length_on(node, matrices, -2)}, {node, length_on(node, matrices, -1)}};
}

Value* with_diagonals(NodeContext& node, Value* others, Value* diagonals, const Packing& packing) {
  const Band& band = packing.band;
  const bool is_single = band.count() == 1;
  const Term width(node, flattened(node, packing.width()));
  Value* batch = sizes_between(node, diagonals, 0, is_single ? -1 : -2);
  // Fails unless the diagonals have that length.
  diagonals = reshape(node, diagonals, {batch, width * band.count()});
  const Grid grid = grid_of(node, packing.rows, packing.columns);
  const Term k(node, node.add(ops::sub, {grid.columns, grid.rows}));
  Term places(node, node.add(ops::min, {grid.columns, grid.rows}));
  if (!is_single) places = places + ((band.high - k) * width) + packing.start_of(k);
  const Term is_in_band = is_below(k - k.scalar(band.low), k.scalar(band.count()));
  return is_in_band.choose(
      node.add(ops::gather, {diagonals, is_in_band.choose(places, k.scalar(0))}, AxisAttributes{-1}), others);
}

// Only several diagonals need the padding.
Value* diagonals_of(NodeContext& node, Value* matrices, const Band& band = {}, Value* padding = nullptr) {
  const Packing packing = packing_of(node, matrices, band);
  Value* area = flattened(node, packing.rows * packing.columns);
  const Term elements(node, reshape(node, matrices, {sizes_between(node, matrices, 0, -2), area}));
  const auto places_on = [&](const Term& k, const Term& steps) {
    return ((steps + at_least_zero(0.0 - k)) * packing.columns) + steps + at_least_zero(k);
  };
  const Term highest = packing.rows.scalar(band.high);
  const Term slots(node, indices_below(node, packing.width()));
  if (band.count() == 1) return elements.apply(ops::gather, {places_on(highest, slots)}, AxisAttributes{-1});
  const Term k = highest - Term(node, indices_below(node, highest.scalar(band.count()))).unsqueeze({1});
  const Term steps = slots - packing.start_of(k);
  const Term is_there = is_below(steps, packing.length_of(k));
  return is_there.choose(
      elements.apply(ops::gather, {is_there.choose(places_on(k, steps), k.scalar(0))}, AxisAttributes{-1}),
      padding);
}

Outputs diag(NodeContext& node) {
  Value* x = node.input(0);
  const Term count(node, element_count_value(node, x));
  Value* shape = node.add(ops::shape_of, {x});
  return {reshape(node, with_diagonals(node, zero_like(node, x), flattened(node, x), {{}, count, count}),
                  {shape, shape})};
}

Outputs diag_part(NodeContext& node) {
  Value* x = node.input(0);
  const Outputs halves =
      node.add_all(ops::split, {node.add(ops::shape_of, {x})}, SplitAttributes{.parts = 2});
  Value* side = node.add(ops::reduce, {halves[0]}, ReduceAttributes{Reduction::product});
  return {reshape(node, diagonals_of(node, reshape(node, x, {side, side})), {halves[1]})};
}

// With neither size given the matrix is square; with one, the other is the least that holds the diagonal.
Outputs matrix_diag(NodeContext& node) {
  Value* x = node.input(0);
  const Term length(node, length_on(node, x, -1));
  if (node.input_count() == 1) return {with_diagonals(node, zero_like(node, x), x, {{}, length, length})};
  const Band band = chosen_band(node, 1);
  const int64_t missed_rows = std::max<int64_t>(-band.high, 0);
  const int64_t missed_columns = std::max<int64_t>(band.low, 0);
  const auto given = [&](int index) { return Term::input(node, index).cast(ElementType::int64); };
  const auto lacks = [&](int index) { return given(index).apply(ops::equal, {length.scalar(-1)}); };
  const Term is_square = lacks(2).apply(ops::logical_and, {lacks(3)});
  const auto size_of_side = [&](int index, int64_t missed) {
    const Term extra = is_square.choose(length.scalar(missed_rows + missed_columns), length.scalar(missed));
    return lacks(index).choose(length + extra, given(index));
  };
  return {with_diagonals(node, node.input(4), x,
                         {band, size_of_side(2, missed_rows), size_of_side(3, missed_columns)})};
}

Outputs matrix_diag_part(NodeContext& node) {
  return {diagonals_of(node, node.input(0), chosen_band(node, 1),
                       node.input_count() > 1 ? node.input(2) : nullptr)};
}

Outputs matrix_set_diag(NodeContext& node) {
  Value* x = node.input(0);
  return {with_diagonals(node, x, node.input(1), packing_of(node, x, chosen_band(node, 2)))};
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
