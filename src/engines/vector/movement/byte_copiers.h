// Copies of a few bytes, without a call of memcpy for each.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace graphmill::vector {

template <std::int64_t Bytes>
struct ExactCopier {
  static constexpr std::int64_t bytes = Bytes;
  void operator()(std::byte* target, const std::byte* source) const { std::memcpy(target, source, Bytes); }
};

// For one to two pieces, which then overlap.
template <std::int64_t Piece>
struct PairCopier {
  std::int64_t bytes;
  void operator()(std::byte* target, const std::byte* source) const {
    std::memcpy(target, source, Piece);
    std::memcpy(target + bytes - Piece, source + bytes - Piece, Piece);
  }
};

struct LongCopier {
  std::int64_t bytes;
  void operator()(std::byte* target, const std::byte* source) const { std::memcpy(target, source, bytes); }
};

// Returns body(copier), where copier(target, source) copies so many bytes, at least one.
template <typename Body>
auto with_byte_copier(std::int64_t bytes, const Body& body) {
  if (bytes == 1) return body(ExactCopier<1>());
  if (bytes == 4) return body(ExactCopier<4>());
  if (bytes == 8) return body(ExactCopier<8>());
  if (bytes < 4) return body(PairCopier<2>{bytes});
  if (bytes < 8) return body(PairCopier<4>{bytes});
  if (bytes <= 16) return body(PairCopier<8>{bytes});
  if (bytes <= 32) return body(PairCopier<16>{bytes});
  if (bytes <= 64) return body(PairCopier<32>{bytes});
  return body(LongCopier{bytes});
}

}  // namespace graphmill::vector
