#include "ops/linalg/determinant.h"

#include <algorithm>

#include "base/run_budget.h"
#include "ops/common/loops.h"
#include "ops/common/type_rules.h"

namespace graphmill {
namespace {

void infer_determinant(TypeContext& context) {
  const TensorType& x = context.input(0);
  require_float(x, "the input");
  if (!x.shape) return context.add_output({x.element});
  if (x.rank() < 2) fail(ErrorKind::bad_model, "{} holds no matrices", to_string(x));
  require_equal(x.dim(-1), x.dim(-2), "the number of columns");
  context.add_output({x.element, Dims(x.shape->begin(), x.shape->end() - 2)});
}

// Gaussian elimination with partial pivoting, which overwrites the matrix.
double eliminate(double* matrix, int64_t size) {
  double result = 1;
  for (int64_t column = 0; column < size; ++column) {
    check_run_time();
    double* row = matrix + (column * size);
    double* pivot = row;
    for (double* other = row + size; other < matrix + (size * size); other += size) {
      if (beats(std::abs(other[column]), std::abs(pivot[column]), true)) pivot = other;
    }
    if (pivot != row) std::swap_ranges(row, row + size, pivot);
    result *= pivot != row ? -row[column] : row[column];
    if (row[column] == 0) continue;
    for (double* other = row + size; other < matrix + (size * size); other += size)
      add_scaled(other + column, -other[column] / row[column], row + column, size - column);
  }
  return result;
}

void run_determinant(KernelContext& context) {
  const int64_t size = context.input(0).shape.back();
  const WideInput<double> x(context, 0);
  const WideOutput<double> y(context.output());
  const MemoryCharge charge(size * size * sizeof(double));
  std::vector<double> matrix(size * size);
  for (int64_t index = 0; index < y.size(); ++index) {
    std::copy_n(x.data() + (index * size * size), size * size, matrix.data());
    y.set(index, eliminate(matrix.data(), size));
  }
}

}  // namespace

constinit const Op ops::determinant = {
    .name = "Determinant", .infer = infer_determinant, .kernel = run_determinant};

void register_determinant_ops(OpList& list) {
  list.push_back(&ops::determinant);
}

}  // namespace graphmill
