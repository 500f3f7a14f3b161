#include "engines/vector/integer/fed_loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/vector/integer/fed_loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "engines/vector/integer/quantised-inl.h"
#include "engines/vector/matrix/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphmill::vector::HWY_NAMESPACE {
namespace {

template <int Values>
void pack_words(const ByteColumns source, int32_t* panel) {
  const Integers d;
  constexpr int bits = 32 / Values;
  // Bytes keep their bits. Wider values need their sign spread.
  const IntegerVector flips = hn::Set(d, Values == 4 ? source.flip : source.flip ^ 0x80);
  const IntegerVector low_bits = hn::Set(d, static_cast<int32_t>(0xffffffffU >> (32 - bits)));
  for (int64_t first = 0; first < source.depth; first += Values) {
    for_each_vector(source.columns, [&](int64_t column, int64_t width) GRAPHMILL_LOOP_BODY {
      IntegerVector word = hn::Zero(d);
      GRAPHMILL_UNROLL for (int part = 0; part < Values; ++part) {
        if (first + part >= source.depth) break;
        const Byte* bytes = source.data + (first + part) * source.stride + column;
        // Columns beyond the last give sums that nobody reads, so the next row's bytes will do for them.
        const bool has_more = (source.depth - first - part - 1) * source.stride + width >= lanes;
        IntegerVector value = hn::Xor(load_bytes(bytes, has_more ? lanes : width), flips);
        if constexpr (Values < 4) value = hn::And(hn::Sub(value, hn::Set(d, 128)), low_bits);
        word = hn::Or(word, hn::ShiftLeftSame(value, part * bits));
      }
      hn::StoreU(word, d, panel);
      panel += lanes;
    });
  }
}

void pack_fed_panel(const ByteColumns& source, int64_t values_per_word, int32_t* panel) {
  if (values_per_word == 4) return pack_words<4>(source, panel);
  if (values_per_word == 2) return pack_words<2>(source, panel);
  pack_words<1>(source, panel);
}

void centre_sums(const UncentredSums& shared_block, int32_t* output, int64_t stride) {
  const UncentredSums block = shared_block;
  // Unsigned, since the sums wrap.
  const hn::RebindToUnsigned<Floats> d;
  const auto load = [&](const int32_t* source)
                        GRAPHMILL_LOOP_BODY { return hn::BitCast(d, hn::LoadU(Integers(), source)); };
  for (int64_t row = 0; row < block.rows; ++row, output += stride) {
    const auto row_sum = hn::Set(d, static_cast<std::uint32_t>(block.row_sums[row]));
    for_each_vector(block.columns, [&](int64_t column, int64_t width) GRAPHMILL_LOOP_BODY {
      const auto excess =
          hn::Add(load(block.zero_sums + column), hn::Mul(row_sum, load(block.right_zeros + column)));
      const auto sums = hn::Sub(load(block.sums + row * block_columns + column), excess);
      store_up_to(hn::BitCast(Floats(), sums), Floats(), reinterpret_cast<float*>(output + column), width);
    });
  }
}

FedLoops fed_loops() {
  return {pack_fed_panel, centre_sums};
}

}  // namespace
}  // namespace graphmill::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphmill::vector {

HWY_EXPORT(fed_loops);

FedLoops best_fed_loops() {
  return HWY_DYNAMIC_DISPATCH(fed_loops)();
}

}  // namespace graphmill::vector
#endif
