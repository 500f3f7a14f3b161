#include "ops/elementwise/elementwise.h"

#include <algorithm>

#include "base/pacer.h"
#include "ops/common/strided_walk.h"

namespace graphmill {
namespace {

struct Chunk {
  alignas(double) std::byte bytes[elementwise_chunk * sizeof(double)];
};

// Gives `count` elements from `offset` on as `type`, or the one at `offset` as often.
const void* load(const TensorView& input, int64_t offset, bool repeats, ElementType type, int64_t count,
                 Chunk& buffer) {
  const std::byte* source = address_of(input, offset);
  if (repeats) {
    alignas(double) std::byte element[sizeof(double)];
    convert_elements(input.type, source, type, element, 1);
    fill_with(element, {type, {count}, buffer.bytes});
  } else if (input.type != type) {
    convert_elements(input.type, source, type, buffer.bytes, count);
  } else {
    return source;
  }
  return buffer.bytes;
}

// Counters and conditions are computed on every trip of a loop, and a walk would cost more than they do.
void map_scalars(KernelContext& context, std::span<const ElementType> operand_types, ElementType result_type,
                 ChunkFunction compute) {
  struct Element {
    alignas(double) std::byte bytes[sizeof(double)];
  };
  std::array<Element, StridedWalk::max_operands> converted;
  std::array<const void*, StridedWalk::max_operands> operands = {};
  for (size_t index = 0; index < operand_types.size(); ++index) {
    const TensorView& input = context.input(index);
    operands.at(index) = input.type == operand_types[index] ? input.data : converted[index].bytes;
    if (input.type != operand_types[index])
      convert_elements(input.type, input.data, operand_types[index], converted[index].bytes, 1);
  }
  const TensorView& output = context.output();
  if (output.type == result_type) return compute(operands.data(), output.data, 1);
  Element result;
  compute(operands.data(), result.bytes, 1);
  convert_elements(result_type, result.bytes, output.type, output.data, 1);
}

}  // namespace

void map_chunks(KernelContext& context, std::span<const ElementType> operand_types, ElementType result_type,
                ChunkFunction compute) {
  const TensorView& output = context.output();
  if (output.shape.empty()) return map_scalars(context, operand_types, result_type, compute);
  std::array<Shape, StridedWalk::max_operands> strides;
  for (size_t input = 0; input < operand_types.size(); ++input) {
    strides.at(input) = broadcast_strides(context.input(input).shape, output.rank());
  }
  const StridedWalk walk(output.shape, std::span(strides).first(operand_types.size()));
  std::array<Chunk, StridedWalk::max_operands> buffers;
  std::array<const void*, StridedWalk::max_operands> operands = {};
  Chunk results;
  Pacer pacer;
  walk.for_each_row([&](int64_t position, const StridedWalk::Offsets& offsets) {
    for (int64_t done = 0; done < walk.row_length(); done += elementwise_chunk) {
      pacer.count(elementwise_chunk);
      const int64_t count = std::min(elementwise_chunk, walk.row_length() - done);
      for (size_t input = 0; input < operand_types.size(); ++input) {
        const bool repeats = walk.row_strides()[input] == 0;
        // The row's first chunk is its longest, so a repeated element is loaded once.
        if (repeats && done > 0) continue;
        operands[input] = load(context.input(input), offsets[input] + done, repeats, operand_types[input],
                               count, buffers[input]);
      }
      std::byte* target = address_of(output, position + done);
      if (output.type == result_type) {
        compute(operands.data(), target, count);
      } else {
        compute(operands.data(), results.bytes, count);
        convert_elements(result_type, results.bytes, output.type, target, count);
      }
    }
  });
}

}  // namespace graphmill
