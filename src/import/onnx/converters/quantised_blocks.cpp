// The com.microsoft ops whose weights have a few bits each, and a scale for each block.
#include <algorithm>

#include "import/onnx/converters.h"
#include "import/onnx/data_types.h"
#include "ir/evaluate.h"
#include "ops/common/type_rules.h"
#include "ops/indexing/indexing.h"
#include "ops/quantised/quantisation.h"
#include "ops/shape/movement.h"
#include "ops/shape/shape.h"

namespace graphmill::onnx {
namespace {

// Computes a node of constants on the spot. fold-constants would decline to unpack a large tensor.
struct EagerContext {
  Value* add(const Op& op, std::vector<Value*> inputs, Attributes attributes) {
    std::vector<const TensorView*> tensors(inputs.size());
    std::ranges::transform(inputs, tensors.begin(), [](const Value* input) { return input->constant(); });
    if (inputs.empty() || std::ranges::count(tensors, nullptr) > 0)
      return node.add(op, std::move(inputs), std::move(attributes));
    return node.constant(evaluate(op, tensors, attributes).front());
  }

  NodeContext& node;
};

int64_t read_bits(NodeContext& node) {
  const int64_t bits = node.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) fail(ErrorKind::unsupported, "bits={} is not supported", bits);
  return bits;
}

int64_t read_size(NodeContext& node, std::string_view name, std::optional<int64_t> fallback = std::nullopt) {
  const int64_t size = node.integer(name, fallback);
  if (size < 1 || size > largest_symbol_value) fail(ErrorKind::bad_model, "{} is {}", name, size);
  return size;
}

// Gives each field of each byte an element of its own, low bits first, along the last axis.
Value* unpack(Builder node, Value* bytes, int64_t bits) {
  if (bits == 8) return bytes;
  const int64_t fields = 8 / bits;
  std::vector<int64_t> table(256 * fields);
  for (int64_t index = 0; index < std::ssize(table); ++index)
    table[index] = ((index / fields) >> (index % fields * bits)) & ((1 << bits) - 1);
  Value* integers =
      node.add(ops::gather, {node.constant(Tensor::from_integers(ElementType::uint8, {256, fields}, table)),
                             cast(node, bytes, ElementType::int32)});
  const int last = rank_of(bytes) - 1;
  std::vector<Value*> sizes(last);
  for (int axis = 0; axis < last; ++axis) sizes[axis] = size_on(node, integers, axis);
  sizes.push_back(size_over(node, integers, {last, last + 1}));
  return reshape(node, integers, sizes);
}

// Each row of packed zero points is padded to whole bytes.
Value* unpack_zeros(Builder node, Value* bytes, int64_t bits, Value* scales) {
  return node.add(ops::slice,
                  {unpack(node, bytes, bits), list(node, {0}), size_on(node, scales, -1), list(node, {-1})});
}

void require_blocks_in_order(const Value* groups, int64_t block) {
  if (groups == nullptr) return;
  const Tensor* indices = groups->constant();
  bool is_in_order = indices != nullptr;
  for (int64_t index = 0; is_in_order && index < indices->size(); ++index)
    is_in_order = indices->integer_at(index) == index / block;
  if (!is_in_order) fail(ErrorKind::unsupported, "a g_idx that reorders the blocks is not supported");
}

Value* mat_mul_n_bits(NodeContext& node) {
  constexpr ElementType float32 = ElementType::float32;
  // It only permits a lower precision.
  node.ignore("accuracy_level");
  const int64_t bits = read_bits(node);
  const int64_t depth = read_size(node, "K");
  const int64_t columns = read_size(node, "N");
  const int64_t block = read_size(node, "block_size");
  if (block * bits % 8 != 0) fail(ErrorKind::bad_model, "a block of {} does not fill whole bytes", block);
  require_blocks_in_order(node.optional_input(4), block);
  Value* x = node.input(0);
  if (x->type().shape && rank_of(x) > 0) require_equal(x->type().dim(-1), depth, "the input's last size");

  EagerContext eager{node};
  const int64_t blocks = (depth + block - 1) / block;
  Value* weights = reshape(node, node.input(1), {list(node, {columns, blocks, block * bits / 8})});
  Value* scales = reshape(eager, cast(eager, node.input(2), float32), {list(node, {columns, blocks})});
  Value* zeros = node.optional_input(3);
  if (zeros == nullptr) {
    zeros = scalar(node, 1 << (bits - 1), scales);
  } else {
    zeros = reshape(eager, zeros, {list(node, {columns, -1})});
    if (element_of(zeros) == ElementType::uint8) zeros = unpack_zeros(eager, zeros, bits, scales);
  }
  std::vector<Value*> operands = {cast(node, x, float32), weights, scales, cast(eager, zeros, float32)};
  if (Value* bias = node.optional_input(5)) operands.push_back(cast(node, bias, float32));
  return cast(node, node.add(ops::block_dense, operands, BlockDenseAttributes{bits}), element_of(x));
}

// Only the gathered rows are ever unpacked.
Value* gather_block_quantised(NodeContext& node) {
  Value* data = node.input(0);
  Value* indices = node.input(1);
  const int64_t bits = read_bits(node);
  const int rank = rank_of(data);
  const int gather_axis = normalise_axis(node.integer("gather_axis", 0), rank);
  const int block_axis = normalise_axis(node.integer("quantize_axis", 1), rank);
  const bool is_packed = node.data_type(data) == data_type_of(ElementType::uint8);
  if (gather_axis == block_axis) fail(ErrorKind::unsupported, "gathering along the blocks is not supported");
  if (is_packed && block_axis != rank - 1)
    fail(ErrorKind::unsupported, "uint8 data must have its blocks on the last axis");

  const auto gather = [&](Value* x) {
    return node.add(ops::gather, {x, indices}, AxisAttributes{gather_axis});
  };
  Value* integers = is_packed ? unpack(node, gather(data), bits) : gather(data);
  Value* scales = cast(node, gather(node.input(2)), ElementType::float32);
  Value* zeros = node.optional_input(3);
  if (zeros == nullptr) {
    zeros = scalar(node, is_packed ? 1 << (bits - 1) : 0, integers);
  } else {
    zeros = is_packed ? unpack_zeros(node, gather(zeros), bits, scales) : gather(zeros);
  }
  const BlockAttributes blocks{block_axis < gather_axis ? block_axis : block_axis - rank,
                               read_size(node, "block_size", 128)};
  return cast(node, node.add(ops::dequantise_blocks, {integers, scales, zeros}, blocks),
              element_of(node.input(2)));
}

}  // namespace

ConverterTable quantised_block_converters() {
  return {{"com.microsoft.GatherBlockQuantized", gather_block_quantised},
          {"com.microsoft.MatMulNBits", mat_mul_n_bits}};
}

}  // namespace graphmill::onnx
