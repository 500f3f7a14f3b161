#include "base/booleans.h"

#include <cstring>

namespace graphmill {
namespace {

bool has_high_bits(const TensorView& tensor) {
  const auto* bytes = tensor.as<const std::uint8_t>();
  const size_t count = tensor.size();
  std::uint64_t bits = 0;
  size_t done = 0;
  for (std::uint64_t word = 0; done + sizeof word <= count; done += sizeof word, bits |= word)
    std::memcpy(&word, bytes + done, sizeof word);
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
