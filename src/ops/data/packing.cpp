#include "ops/data/packing.h"

#include <algorithm>

#include "ir/kernel_context.h"
#include "ir/op_rules.h"
#include "ops/common/heap.h"
#include "ops/common/size_rules.h"
#include "ops/data/archive.h"

namespace graphmill {
namespace {

using data::Element;

void infer_pack(TypeContext& context) {
  if (context.input(1).element == ElementType::handle)
    fail(ErrorKind::unsupported, "a sparse tensor cannot hold handles");
  context.add_output({ElementType::string, Dims{}});
}

void run_pack(KernelContext& context) {
  Element parts;
  for (const TensorView* input : context.inputs) parts.push_back({*input, nullptr});
  data::Archive archive;
  archive.element(parts);
  *context.output().as<StringElement>() = new_string(context, archive.saved());
}

void infer_unpack(TypeContext& context) {
  require_element(context.input(0), ElementType::string, "the packed tensors");
  const ElementType element = context.attributes<UnpackSparseAttributes>().element;
  if (element == ElementType::handle) fail(ErrorKind::unsupported, "a sparse tensor cannot hold handles");
  context.outputs = {{ElementType::int64, Dims(2, Dim::unknown())},
                     {element, Dims{Dim::unknown()}},
                     {ElementType::int64, Dims{Dim::unknown()}}};
}

Element unpack(std::string_view bytes, ElementType element) {
  Element parts;
  data::Archive(bytes).element(parts);
  const bool is_sparse = parts.size() == 3 && parts[0].type == ElementType::int64 &&
                         parts[1].type == element && parts[2].type == ElementType::int64 &&
                         parts[1].rank() == 1 && parts[2].rank() == 1 &&
                         parts[0].shape == Shape{parts[1].size(), parts[2].size()};
  if (!is_sparse) fail(ErrorKind::bad_input, "a component is not a sparse tensor of {}", name_of(element));
  return parts;
}

void run_unpack(KernelContext& context) {
  const TensorView& packed = context.input(0);
  const ElementType element = context.attributes<UnpackSparseAttributes>().element;
  if (packed.size() == 0) fail(ErrorKind::bad_input, "there is no sparse tensor to stack");
  std::vector<Element> items;
  int64_t count = 0;
  Shape largest;
  for (int64_t index = 0; index < packed.size(); ++index) {
    const Element& parts = items.emplace_back(unpack(packed.string_at(index), element));
    const std::span sizes(parts[2].as<int64_t>(), parts[2].size());
    if (index == 0) largest.resize(sizes.size());
    if (sizes.size() != largest.size())
      fail(ErrorKind::bad_input, "sparse tensors of ranks {} and {} are in one batch", largest.size(),
           sizes.size());
    std::ranges::transform(largest, sizes, largest.begin(), std::ranges::max);
    count += parts[1].size();
  }
  const int64_t inner_rank = std::ssize(largest);
  const int64_t rank = packed.rank() + inner_rank;
  auto* indices = context.allocate_output(0, {count, rank}).as<int64_t>();
  auto* values = context.allocate_output(1, {count}).as<std::byte>();
  std::ranges::copy(largest,
                    std::ranges::copy(packed.shape, context.allocate_output(2, {rank}).as<int64_t>()).out);
  const Shape strides = strides_of(packed.shape);
  for (int64_t index = 0; const Element& parts : items) {
    for (int64_t entry = 0; entry < parts[1].size(); ++entry) {
      for (int axis = 0; axis < packed.rank(); ++axis)
        *indices++ = index / strides[axis] % packed.shape[axis];
      indices = std::copy_n(parts[0].as<int64_t>() + (entry * inner_rank), inner_rank, indices);
    }
    values = std::copy_n(parts[1].as<std::byte>(), parts[1].bytes(), values);
    if (element == ElementType::string) heap_of(context).keep_elements(parts[1]);
    ++index;
  }
}

}  // namespace

constinit const Op ops::pack_sparse = {
    .name = "PackSparse",
    .summary = "A sparse tensor as one string, so that a dataset can carry it.",
    .inputs = "indices, values, dense_shape",
    .infer = infer_pack,
    .kernel = run_pack,
    .axes = rules::opaque};
constinit const Op ops::unpack_sparse = {.name = "UnpackSparse",
                                         .summary =
                                             "The indices, values and dense shape of the packed tensors' "
                                             "stack, whose inner sizes are the largest among them.",
                                         .inputs = "strings",
                                         .default_attributes = defaults_of<UnpackSparseAttributes>,
                                         .infer = infer_unpack,
                                         .kernel = run_unpack,
                                         .axes = rules::opaque};

}  // namespace graphmill
