// Ops on the diagonals of matrices. Diagonal k holds the elements whose column is their row plus k.
#include <algorithm>
#include <utility>

#include "import/tensorflow/node_context.h"
#include "ops/reduction/reduction.h"
#include "ops/shape/movement.h"

namespace graphmill::tensorflow {
namespace {

// A column and a row of indices, which broadcast to a matrix.
struct Grid {
  Term rows;
  Term columns;
};

Grid grid_of(Term row_count, Term column_count) {
  return {indices_below(row_count).unsqueeze({1}), indices_below(column_count)};
}

Grid grid_of(Term matrices) {
  return grid_of(matrices.length(-2), matrices.length(-1));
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

Term is_below(Term index, Term limit) {
  return (index >= 0) & (index < limit);
}

// How a band is packed for matrices of these sizes.
struct Packing {
  Band band;
  Term rows;
  Term columns;

  Term length_of(Term k) const { return min(rows - max(0 - k, 0), columns - max(k, 0)); }
  // The length of the diagonal that is nearest to the main one.
  Term width() const { return length_of(rows.scalar(std::clamp<int64_t>(0, band.low, band.high))); }
  // Where a diagonal starts in its row.
  Term start_of(Term k) const {
    const Term slack = width() - length_of(k);
    const Term none = k.scalar(0);
    return where(k < none, band.lower_at_end ? slack : none, band.upper_at_end ? slack : none);
  }
};

Packing packing_of(Term matrices, const Band& band = {}) {
  return {band, matrices.length(-2), matrices.length(-1)};
}

Term with_diagonals(Term others, Term diagonals, const Packing& packing) {
  const Band& band = packing.band;
  const bool is_single = band.count() == 1;
  const Term width = packing.width().flattened();
  const Term batch = diagonals.sizes_between(0, is_single ? -1 : -2);
  // Fails unless the diagonals have that length.
  diagonals = diagonals.reshape({batch, width * band.count()});
  const Grid grid = grid_of(packing.rows, packing.columns);
  const Term k = grid.columns - grid.rows;
  if (is_single) {
    // Each column has one element of it, so a row of them serves all rows.
    const Term before = width.scalar(std::max<int64_t>(band.low, 0)).flattened();
    const Term pads = concat({before, packing.columns - width - before});
    const Term row = diagonals.apply(ops::pad, {pads, nullptr, diagonals.composer().vector({-1})});
    return where(equal(k, band.low), row.unsqueeze({-2}), others);
  }
  const Term places = min(grid.columns, grid.rows) + ((band.high - k) * width) + packing.start_of(k);
  const Term is_in_band = is_below(k - band.low, k.scalar(band.count()));
  return where(is_in_band, diagonals.gather(where(is_in_band, places, 0), -1), others);
}

// Only several diagonals need the padding.
Term diagonals_of(Term matrices, const Band& band = {}, Term padding = nullptr) {
  const Packing packing = packing_of(matrices, band);
  const Term area = (packing.rows * packing.columns).flattened();
  const Term elements = matrices.reshape({matrices.sizes_between(0, -2), area});
  const auto places_on = [&](Term k, Term steps) {
    return ((steps + max(0 - k, 0)) * packing.columns) + steps + max(k, 0);
  };
  const Term highest = packing.rows.scalar(band.high);
  const Term slots = indices_below(packing.width());
  if (band.count() == 1) return elements.gather(places_on(highest, slots), -1);
  const Term k = highest - indices_below(highest.scalar(band.count())).unsqueeze({1});
  const Term steps = slots - packing.start_of(k);
  const Term is_there = is_below(steps, packing.length_of(k));
  return where(is_there, elements.gather(where(is_there, places_on(k, steps), 0), -1), padding);
}

Outputs diag(NodeContext& node) {
  const Term x = node.input(0);
  const Term count = x.element_count();
  const Term shape = x.shape();
  return {with_diagonals(x.zero(), x.flattened(), {{}, count, count}).reshape({shape, shape})};
}

Outputs diag_part(NodeContext& node) {
  const Term x = node.input(0);
  const std::vector<Term> halves = x.shape().split(2, 0);
  const Term side = node.add(ops::reduce, {halves[0]}, ReduceAttributes{Reduction::product});
  return {diagonals_of(x.reshape({side, side})).reshape({halves[1]})};
}

// With neither size given the matrix is square; with one, the other is the least that holds the diagonal.
Outputs matrix_diag(NodeContext& node) {
  const Term x = node.input(0);
  const Term length = x.length(-1);
  if (node.input_count() == 1) return {with_diagonals(x.zero(), x, {{}, length, length})};
  const Band band = chosen_band(node, 1);
  const int64_t missed_rows = std::max<int64_t>(-band.high, 0);
  const int64_t missed_columns = std::max<int64_t>(band.low, 0);
  const auto given = [&](int index) { return node.input(index).cast(ElementType::int64); };
  const auto lacks = [&](int index) { return equal(given(index), -1); };
  const Term is_square = lacks(2) & lacks(3);
  const auto size_of_side = [&](int index, int64_t missed) {
    const Term extra = where(is_square, length.scalar(missed_rows + missed_columns), missed);
    return where(lacks(index), length + extra, given(index));
  };
  return {with_diagonals(node.input(4), x,
                         {band, size_of_side(2, missed_rows), size_of_side(3, missed_columns)})};
}

Outputs matrix_diag_part(NodeContext& node) {
  return {
      diagonals_of(node.input(0), chosen_band(node, 1), node.input_count() > 1 ? node.input(2) : nullptr)};
}

Outputs matrix_set_diag(NodeContext& node) {
  const Term x = node.input(0);
  return {with_diagonals(x, node.input(1), packing_of(x, chosen_band(node, 2)))};
}

// A negative width keeps the whole triangle.
Outputs matrix_band_part(NodeContext& node) {
  const Term x = node.input(0);
  const Grid grid = grid_of(x);
  const auto is_within = [&](Term from, Term to, Term given_width) {
    const Term width = given_width.cast(ElementType::int64);
    const Term is_near = to - from <= width;
    return is_near | (width < 0);
  };
  const Term is_kept =
      is_within(grid.columns, grid.rows, node.input(1)) & is_within(grid.rows, grid.columns, node.input(2));
  return {where(is_kept, x, x.zero())};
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
