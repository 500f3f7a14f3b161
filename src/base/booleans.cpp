#include "base/booleans.h"

#include <cstring>

namespace graphmill {
namespace {

bool has_high_bits(const TensorView& tensor) {
  const auto* bytes = tensor.as<const std::uint8_t>();
  const size_t count = tensor.size();
  const auto word_at = [bytes](size_t offset) {
    std::uint64_t word = 0;
    std::memcpy(&word, bytes + offset, sizeof word);
    return word;
  };
  std::uint64_t bits = 0;
  size_t done = 0;
  for (; done + 32 <= count; done += 32)
    bits |= (word_at(done) | word_at(done + 8)) | (word_at(done + 16) | word_at(done + 24));
  for (; done < count; ++done) bits |= bytes[done];
  return (bits & 0xFEFE'FEFE'FEFE'FEFE) != 0;
}

}  // namespace

Tensor with_normal_booleans(Tensor tensor) {
  if (tensor.type != ElementType::boolean || !has_high_bits(tensor)) return tensor;
  tensor.type = ElementType::uint8;
  return tensor.converted(ElementType::boolean);
}

}  // namespace graphmill
