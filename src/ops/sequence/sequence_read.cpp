#include <algorithm>
#include <cstring>

#include "ir/op_rules.h"
#include "ops/common/heap.h"
#include "ops/common/size_rules.h"
#include "ops/sequence/sequence.h"
#include "ops/sequence/sequence_operands.h"

namespace graphmill {
namespace {

// The attribute's element type, with what the element_shape input adds to it.
template <typename Context>
TensorType declared_type(const Context& context) {
  const TensorType& type = context.template attributes<SequenceReadAttributes>().type;
  std::optional<Dims> shape = type.shape;
  if (shape && context.bindings != nullptr) {
    for (Dim& size : *shape) size = size.evaluate(*context.bindings);
  }
  return {type.element, merge_element_shapes(std::move(shape), given_element_shape(context, 1))};
}

TensorType checked_declared_type(const TypeContext& context) {
  require_sequence(context);
  TensorType type = declared_type(context);
  return checked_type(type.element, std::move(type.shape));
}

// Copies elements out of a sequence, after checking them against the op's declared type.
class Reader {
 public:
  Reader(KernelContext& context, const Sequence& sequence)
      : context_(context), sequence_(sequence), declared_(declared_type(context)) {
    if (sequence.element_type.element != declared_.element) {
      fail(ErrorKind::bad_model, "the sequence holds {}, not {}", name_of(sequence.element_type.element),
           name_of(declared_.element));
    }
  }

  // Without an index, the shape that elements would have. `length` is the first size of an unset element.
  Shape shape_at(std::optional<int64_t> index, std::optional<int64_t> length = std::nullopt) const {
    const Tensor* element = index ? sequence_.find(*index) : nullptr;
    Shape shape = element != nullptr ? element->shape : unset_shape(index, length);
    if (declared_.shape) merge_element_shapes(dims_of(shape), declared_.shape);
    return shape;
  }

  // The type rule has sized the output, unless the declared type leaves something open.
  const TensorView& output(int index, const Shape& shape, bool is_count_known = true) const {
    const bool is_sized = is_count_known && declared_.shape && constants_of(*declared_.shape);
    return is_sized ? context_.output(index) : context_.allocate_output(index, shape);
  }

  // Returns the end of what it wrote.
  std::byte* copy(int64_t index, const Shape& shape, std::byte* target) const {
    const size_t bytes = element_count(shape) * size_of(declared_.element);
    if (bytes == 0) return target;
    const Tensor* element = sequence_.find(index);
    if (element != nullptr) {
      std::memcpy(target, element->data, bytes);
    } else {
      std::memset(target, 0, bytes);
    }
    return target + bytes;
  }

  void read(int64_t index, int output_index) const {
    const Shape shape = shape_at(index);
    copy(index, shape, output(output_index, shape).as<std::byte>());
  }

 private:
  Shape unset_shape(std::optional<int64_t> index, std::optional<int64_t> length) const {
    std::optional<Dims> wanted = merge_element_shapes(declared_.shape, sequence_.element_type.shape);
    const bool sets_length = length && wanted && !wanted->empty();
    if (sets_length && !wanted->front().is_known()) wanted->front() = *length;
    Shape shape = sequence_.shape_of_unset(index, wanted);
    if (length && !wanted && !shape.empty()) shape[0] = *length;
    return shape;
  }

  KernelContext& context_;
  const Sequence& sequence_;
  TensorType declared_;
};

void infer_read(TypeContext& context) {
  require_one_index(context, 2, "the index");
  context.add_output(checked_declared_type(context));
}

void run_read(KernelContext& context) {
  const Sequence& sequence = sequence_at(context);
  const int64_t index = context.input(2).integer_at(0);
  // A recurrent cell reads on every trip. Where the output is sized already, it stands for the declared type.
  const TensorView& output = context.output();
  const bool is_sized = context.attributes<SequenceReadAttributes>().type.is_static();
  const Tensor* element = is_sized ? sequence.find(index) : nullptr;
  if (element != nullptr && element->type == output.type && element->shape == output.shape) {
    std::copy_n(element->as<std::byte>(), output.bytes(), output.as<std::byte>());
    return;
  }
  Reader(context, sequence).read(index, 0);
}

void infer_pop(TypeContext& context) {
  context.add_output(handle_type());
  context.add_output(checked_declared_type(context));
}

void run_pop(KernelContext& context) {
  Sequence& sequence = changed_sequence(context);
  if (sequence.size() == 0) fail(ErrorKind::bad_input, "the sequence is empty");
  Reader(context, sequence).read(sequence.size() - 1, 1);
  sequence.resize(sequence.size() - 1, heap_of(context));
}

void infer_gather(TypeContext& context) {
  TensorType type = checked_declared_type(context);
  Dim count = Dim::unknown();
  if (context.has_input(2)) {
    require_index_type(context.input(2), "the indices");
    require_rank(context.input(2), 1, "the indices");
    if (context.input(2).shape) count = context.input(2).dim(0);
  }
  if (type.shape) type.shape->insert(type.shape->begin(), count);
  context.add_output(checked_type(type.element, type.shape));
}

[[noreturn]] void fail_on_shapes(const Shape& first, int64_t index, const Shape& other) {
  fail(ErrorKind::bad_input, "the first element has shape {}, but element {} has shape {}", to_string(first),
       index, to_string(other));
}

void run_gather(KernelContext& context) {
  const Sequence& sequence = sequence_at(context);
  const Reader reader(context, sequence);
  const bool has_indices = context.has_input(2);
  const auto index_at = [&](int64_t row) { return has_indices ? context.input(2).integer_at(row) : row; };
  const int64_t count = has_indices ? context.input(2).size() : sequence.size();
  const Shape shape = reader.shape_at(count > 0 ? std::optional(index_at(0)) : std::nullopt);
  Shape stacked = shape;
  stacked.insert(stacked.begin(), count);
  auto* target = reader.output(0, stacked, has_indices).as<std::byte>();
  for (int64_t row = 0; row < count; ++row) {
    const Tensor* element = sequence.find(index_at(row));
    if (element != nullptr && element->shape != shape) fail_on_shapes(shape, index_at(row), element->shape);
    target = reader.copy(index_at(row), shape, target);
  }
}

void infer_concat(TypeContext& context) {
  TensorType type = checked_declared_type(context);
  if (type.has_rank(0)) fail(ErrorKind::bad_model, "scalars cannot be joined");
  if (context.has_input(2)) index_list(context, 2, "the lengths");
  if (type.shape) type.shape->front() = Dim::unknown();
  context.add_output(type);
  context.add_output({ElementType::int64, Dims{Dim::unknown()}});
}

void run_concat(KernelContext& context) {
  const Sequence& sequence = sequence_at(context);
  const Reader reader(context, sequence);
  const auto shape_at = [&](int64_t index) {
    const bool has_length = context.has_input(2) && index < context.input(2).size();
    return reader.shape_at(index,
                           has_length ? std::optional(context.input(2).integer_at(index)) : std::nullopt);
  };
  const Shape first = sequence.size() > 0 ? shape_at(0) : reader.shape_at(std::nullopt, 0);
  if (first.empty()) fail(ErrorKind::bad_input, "scalars cannot be joined");
  auto* lengths = context.allocate_output(1, {sequence.size()}).as<int64_t>();
  Shape joined = first;
  joined[0] = 0;
  for (int64_t index = 0; index < sequence.size(); ++index) {
    const Shape shape = shape_at(index);
    if (shape.size() != first.size() || !std::equal(shape.begin() + 1, shape.end(), first.begin() + 1))
      fail_on_shapes(first, index, shape);
    require_size(shape[0], "a length");
    lengths[index] = shape[0];
    joined[0] += shape[0];
    require_size(joined[0], "the joined length");
  }
  auto* target = context.allocate_output(0, joined).as<std::byte>();
  for (int64_t index = 0; index < sequence.size(); ++index) {
    joined[0] = lengths[index];
    target = reader.copy(index, joined, target);
  }
}

void infer_size(TypeContext& context) {
  require_sequence(context);
  context.add_output({ElementType::int32, Dims{}});
}

void run_size(KernelContext& context) {
  *context.output().as<int32_t>() = static_cast<int32_t>(sequence_at(context).size());
}

void infer_element_shape(TypeContext& context) {
  require_sequence(context);
  context.add_output({ElementType::int64});
}

void run_element_shape(KernelContext& context) {
  const std::optional<Dims>& shape = sequence_at(context).element_type.shape;
  auto* sizes = context.allocate_output(0, shape ? Shape{std::ssize(*shape)} : Shape{}).as<int64_t>();
  for (const Dim& size : shape.value_or(Dims{Dim::unknown()}))
    *sizes++ = size.is_constant() ? size.value() : -1;
}

void infer_after(TypeContext& context) {
  context.add_output(context.input(0));
}

void run_after(KernelContext& context) {
  std::memmove(context.output().data, context.input(0).data, context.output().bytes());
}

}  // namespace

constinit const Op ops::sequence_read = {.name = "SequenceRead",
                                         .summary = "The element at the index, which must be given.",
                                         .inputs = "sequence, element_shape?, index?",
                                         .default_attributes = defaults_of<SequenceReadAttributes>,
                                         .infer = infer_read,
                                         .kernel = run_read,
                                         .has_effects = true};
constinit const Op ops::sequence_pop = {.name = "SequencePop",
                                        .summary = "The sequence without its last element, and that element.",
                                        .inputs = "sequence, element_shape?",
                                        .default_attributes = defaults_of<SequenceReadAttributes>,
                                        .infer = infer_pop,
                                        .kernel = run_pop,
                                        .has_effects = true};
constinit const Op ops::sequence_gather = {.name = "SequenceGather",
                                           .summary = "The elements, stacked.",
                                           .inputs = "sequence, element_shape?, indices?",
                                           .default_attributes = defaults_of<SequenceReadAttributes>,
                                           .infer = infer_gather,
                                           .kernel = run_gather,
                                           .has_effects = true};
constinit const Op ops::sequence_concat = {.name = "SequenceConcat",
                                           .summary = "The elements joined on axis 0, and their lengths.",
                                           .inputs = "sequence, element_shape?, unset_lengths?",
                                           .default_attributes = defaults_of<SequenceReadAttributes>,
                                           .infer = infer_concat,
                                           .kernel = run_concat,
                                           .has_effects = true};
constinit const Op ops::sequence_size = {.name = "SequenceSize",
                                         .summary = "The int32 number of elements.",
                                         .inputs = "sequence",
                                         .infer = infer_size,
                                         .kernel = run_size,
                                         .has_effects = true};
constinit const Op ops::sequence_element_shape = {.name = "SequenceElementShape",
                                                  .summary = "The int64 element_shape.",
                                                  .inputs = "sequence",
                                                  .infer = infer_element_shape,
                                                  .kernel = run_element_shape,
                                                  .has_effects = true};
constinit const Op ops::after = {
    .name = "After",
    .summary = "x, once the others exist. It orders the uses of a mutable sequence.",
    .inputs = "x, others...",
    .infer = infer_after,
    .kernel = run_after,
    .is_pass_through = true};

void register_sequence_read_ops(OpList& list) {
  list.insert(list.end(),
              {&ops::sequence_read, &ops::sequence_pop, &ops::sequence_gather, &ops::sequence_concat,
               &ops::sequence_size, &ops::sequence_element_shape, &ops::after});
}

}  // namespace graphmill
