#include "base/booleans.h"

namespace graphmill {
namespace {

bool has_high_bits(const TensorView& tensor) {
  const auto* bytes = tensor.as<const std::uint8_t>();
  const size_t count = tensor.size();
  // The compiler vectorises a block, since its length is fixed.
  constexpr size_t block = 1024;
  std::uint8_t bits = 0;
  size_t done = 0;
  for (; done + block <= count; done += block) {
    for (size_t index = 0; index < block / 4; ++index) {
      const std::uint8_t* first = bytes + done + index;
      bits |= (first[0] | first[block / 4]) | (first[block / 2] | first[3 * block / 4]);
    }
  }
  for (; done < count; ++done) bits |= bytes[done];
  return bits > 1;
}

}  // namespace

Tensor with_normal_booleans(Tensor tensor) {
  if (tensor.type != ElementType::boolean || !has_high_bits(tensor)) return tensor;
  tensor.type = ElementType::uint8;
  return tensor.converted(ElementType::boolean);
}

}  // namespace graphmill
