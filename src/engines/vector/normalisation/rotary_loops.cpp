#include "engines/vector/normalisation/rotary_loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/vector/normalisation/rotary_loops.cpp"
#include <hwy/foreach_target.h>

#include "engines/vector/loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphmill::vector::HWY_NAMESPACE {
namespace {

struct RotaryRow {
  const float* source;
  float* target;
  const float* cosines;
  const float* sines;
};

// The second members of the pairs lie `apart` from the first, and their entries in the tables
// `entries_apart`.
HWY_INLINE void rotate_members(const RotaryRow& row, int64_t pairs, int64_t apart, int64_t entries_apart) {
  const Floats d;
  for_each_vector(pairs, [&](int64_t index, int64_t width) GRAPHMILL_LOOP_BODY {
    const auto load = [&](const float* from)
                          GRAPHMILL_LOOP_BODY { return load_up_to(d, from + index, width); };
    const Vector first = load(row.source);
    const Vector second = load(row.source + apart);
    const Vector real = hn::Sub(hn::Mul(first, load(row.cosines)), hn::Mul(second, load(row.sines)));
    const Vector imaginary = hn::Add(hn::Mul(second, load(row.cosines + entries_apart)),
                                     hn::Mul(first, load(row.sines + entries_apart)));
    store_up_to(real, d, row.target + index, width);
    store_up_to(imaginary, d, row.target + apart + index, width);
  });
}

HWY_INLINE void rotate_neighbours(const RotaryRow& row, int64_t pairs, bool full_tables) {
#if HWY_TARGET == HWY_SCALAR
  for (int64_t pair = 0; pair < pairs; ++pair) {
    const int64_t entry = full_tables ? 2 * pair : pair;
    rotate_members({row.source + (2 * pair), row.target + (2 * pair), row.cosines + entry, row.sines + entry},
                   1, 1, full_tables ? 1 : 0);
  }
#else
  const Floats d;
  const auto twice_each = hn::IndicesFromVec(d, hn::ShiftRight<1>(hn::Iota(hn::RebindToSigned<Floats>(), 0)));
  for_each_vector(2 * pairs, [&](int64_t index, int64_t width) GRAPHMILL_LOOP_BODY {
    const auto entries = [&](const float* table) GRAPHMILL_LOOP_BODY {
      if (full_tables) return load_up_to(d, table + index, width);
      return hn::TableLookupLanes(load_partial(d, table + (index / 2), width / 2), twice_each);
    };
    const Vector x = load_up_to(d, row.source + index, width);
    const Vector swapped = hn::Reverse2(d, x);
    const Vector turned = hn::OddEven(swapped, hn::Neg(swapped));
    store_up_to(hn::Add(hn::Mul(x, entries(row.cosines)), hn::Mul(turned, entries(row.sines))), d,
                row.target + index, width);
  });
#endif
}

void rotate_each_row(const RowBlock<float>& block, const Coefficients<float>& cosines,
                     const Coefficients<float>& sines, int64_t pairs, const RotaryAttributes& attributes) {
  const int64_t columns = block.columns;
  for (int64_t index = 0; index < block.rows; ++index) {
    const RotaryRow row = {block.source + (index * columns), block.target + (index * columns),
                           cosines.from_row(index).data, sines.from_row(index).data};
    if (attributes.interleaved) {
      rotate_neighbours(row, pairs, attributes.full_tables);
    } else {
      rotate_members(row, pairs, pairs, attributes.full_tables ? pairs : 0);
    }
    if (2 * pairs < columns && row.source != row.target)
      std::copy(row.source + (2 * pairs), row.source + columns, row.target + (2 * pairs));
  }
}

}  // namespace
}  // namespace graphmill::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphmill::vector {

HWY_EXPORT(rotate_each_row);

void rotate_rows(const RowBlock<float>& block, const Coefficients<float>& cosines,
                 const Coefficients<float>& sines, int64_t pairs, const RotaryAttributes& attributes) {
  HWY_DYNAMIC_DISPATCH(rotate_each_row)(block, cosines, sines, pairs, attributes);
}

}  // namespace graphmill::vector
#endif
