#include "ops/sequence/sequence_operands.h"

#include <cstring>

#include "ops/common/heap.h"
#include "ops/common/size_rules.h"

namespace graphmill {

TensorType handle_type() {
  return {ElementType::handle, Dims{}};
}

void require_sequence(const TypeContext& context) {
  require_element(context.input(0), ElementType::handle, "the sequence");
  require_element_count(context.input(0), 1, "the sequence");
}

void require_one_index(const TypeContext& context, int index, std::string_view what) {
  if (!context.has_input(index)) fail(ErrorKind::bad_model, "{} is missing", what);
  require_index_type(context.input(index), what);
  require_element_count(context.input(index), 1, what);
}

std::optional<Dims> given_element_shape(const TypeContext& context, int index) {
  if (!context.has_input(index)) return std::nullopt;
  std::optional<Dims> shape = index_list(context, index, "the element shape");
  if (!shape || !context.input(index).has_rank(1)) return std::nullopt;
  for (Dim& size : *shape) {
    if (size.is_known() && size.lowest() < 0) size = Dim::unknown();
  }
  return shape;
}

std::optional<Dims> given_element_shape(const KernelContext& context, int index) {
  if (!context.has_input(index) || context.input(index).rank() == 0) return std::nullopt;
  Dims shape(context.input(index).size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t size = context.input(index).integer_at(axis);
    shape[axis] = size < 0 ? Dim::unknown() : size;
  }
  return shape;
}

Tensor copy_of_elements(const TensorView& view) {
  Tensor copy = Tensor::uninitialised(view.type, view.shape);
  if (view.size() > 0) std::memcpy(copy.data, view.data, view.bytes());
  return copy;
}

Sequence& sequence_at(const KernelContext& context, int index) {
  return target_of<Sequence>(context.input(index), "a sequence");
}

Sequence& give_sequence(const KernelContext& context, Sequence& sequence) {
  *context.output().as<HandleTarget*>() = &sequence;
  return sequence;
}

Sequence& changed_sequence(const KernelContext& context) {
  Sequence& sequence = sequence_at(context);
  return give_sequence(context, sequence.is_mutable ? sequence : heap_of(context).keep_target(sequence));
}

}  // namespace graphmill
