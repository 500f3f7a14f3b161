#include "ops/sequence/sequence_edit.h"

#include <algorithm>

#include "ops/common/heap.h"
#include "ops/common/size_rules.h"
#include "ops/control/branching.h"
#include "ops/sequence/sequence_operands.h"

namespace graphmill {
namespace {

const Tensor& element_at(const Sequence& sequence, int64_t index) {
  const Tensor* element = sequence.find(index);
  if (element == nullptr) fail(ErrorKind::bad_input, "element {} is unset", index);
  return *element;
}

int64_t position_in(const Sequence& sequence, const TensorView& given, int64_t last) {
  const int64_t position = given.integer_at(0);
  if (position < -sequence.size() || position > last) {
    fail(ErrorKind::bad_input, "position {} is out of range for a sequence of {} elements", position,
         sequence.size());
  }
  return position < 0 ? position + sequence.size() : position;
}

template <int position_input>
void infer_edit(TypeContext& context) {
  require_sequence(context);
  require_one_index(context, position_input, "the position");
  context.add_output(handle_type());
}

void run_insert(KernelContext& context) {
  Sequence& sequence = changed_sequence(context);
  const int64_t position = position_in(sequence, context.input(2), sequence.size());
  sequence.resize(sequence.size() + 1, heap_of(context));
  for (int64_t index = sequence.size() - 1; index > position; --index) {
    sequence.set(index, element_at(sequence, index - 1), heap_of(context));
  }
  sequence.set(position, copy_of_elements(context.input(1)), heap_of(context));
}

void run_erase(KernelContext& context) {
  Sequence& sequence = changed_sequence(context);
  const int64_t last = sequence.size() - 1;
  for (int64_t index = position_in(sequence, context.input(1), last); index < last; ++index) {
    sequence.set(index, element_at(sequence, index + 1), heap_of(context));
  }
  sequence.resize(last, heap_of(context));
}

void copy_rows(const std::byte* source, size_t source_stride, std::byte* target, size_t target_stride,
               size_t row_bytes, int64_t rows) {
  for (int64_t row = 0; row_bytes > 0 && row < rows; ++row) {
    std::copy_n(source + row * source_stride, row_bytes, target + row * target_stride);
  }
}

size_t bytes_from(const TensorView& tensor, int axis) {
  return element_count(std::span(tensor.shape).subspan(axis)) * size_of(tensor.type);
}

void infer_cut(TypeContext& context) {
  const TensorType& x = context.input(0);
  if (x.shape) normalise_axis(context.attributes<SequenceCutAttributes>().axis, x.rank());
  index_list(context, 1, "the lengths");
  context.add_output(handle_type());
}

std::vector<int64_t> piece_lengths(const TensorView& given, int64_t total) {
  std::vector<int64_t> lengths;
  const bool repeats = given.rank() == 0;
  int64_t rest = total;
  while (repeats ? rest > 0 : std::ssize(lengths) < given.size()) {
    const int64_t length =
        repeats ? std::min(given.integer_at(0), rest) : given.integer_at(std::ssize(lengths));
    if (length < (repeats ? 1 : 0) || length > rest) {
      fail(ErrorKind::bad_input, "a piece cannot have the length {} where {} is left", length, rest);
    }
    lengths.push_back(length);
    rest -= length;
  }
  if (rest > 0) fail(ErrorKind::bad_input, "the lengths do not add up to {}", total);
  return lengths;
}

void run_cut(KernelContext& context) {
  const auto& fields = context.attributes<SequenceCutAttributes>();
  const TensorView& x = context.input(0);
  const int axis = normalise_axis(fields.axis, x.rank());
  const int64_t rows = element_count(std::span(x.shape).first(axis));
  Sequence& sequence = give_sequence(context, heap_of(context).keep_target(Sequence{}));
  sequence.element_type = {x.type};
  const auto* source = x.as<const std::byte>();
  for (const int64_t length : piece_lengths(context.input(1), x.shape[axis])) {
    Shape shape = x.shape;
    shape[axis] = length;
    const Tensor piece = Tensor::uninitialised(x.type, shape);
    const size_t bytes = bytes_from(piece, axis);
    copy_rows(source, bytes_from(x, axis), piece.as<std::byte>(), bytes, bytes, rows);
    source += bytes;
    if (fields.squeezes) {
      require_equal(length, 1, "the length of a piece");
      shape.erase(shape.begin() + axis);
    }
    sequence.resize(sequence.size() + 1, heap_of(context));
    sequence.set(sequence.size() - 1, piece.reshaped(shape), heap_of(context));
  }
}

TensorType joined_type(const SequenceJoinAttributes& fields, const Dim& count, const Bindings* bindings) {
  TensorType type = shape_under(fields.type, bindings);
  if (!type.shape) return type;
  const int axis = normalise_axis(fields.axis, type.rank() + (fields.stacks ? 1 : 0));
  if (fields.stacks) type.shape->insert(type.shape->begin() + axis, 1);
  (*type.shape)[axis] = type.dim(axis) * count;
  return checked_type(type.element, type.shape);
}

void infer_join(TypeContext& context) {
  require_sequence(context);
  Dim count = Dim::unknown();
  if (context.has_input(1)) {
    require_one_index(context, 1, "the size");
    if (context.input(1).contents) count = context.input(1).contents->front();
  }
  context.add_output(joined_type(context.attributes<SequenceJoinAttributes>(), count, context.bindings));
}

Shape shape_of_empty_stack(const SequenceJoinAttributes& fields, const Bindings* bindings) {
  if (!fields.stacks) fail(ErrorKind::bad_input, "the sequence is empty");
  Shape shape;
  for (const Dim& size : joined_type(fields, 0, bindings).shape.value_or(Dims{0})) {
    shape.push_back(size.is_constant() ? size.value() : 0);
  }
  return shape;
}

Shape joined_shape(const Sequence& sequence, const SequenceJoinAttributes& fields) {
  const Shape& first = element_at(sequence, 0).shape;
  const int axis = normalise_axis(fields.axis, std::ssize(first) + (fields.stacks ? 1 : 0));
  Shape joined = first;
  if (fields.stacks) joined.insert(joined.begin() + axis, sequence.size());
  for (int64_t index = 1; index < sequence.size(); ++index) {
    const Shape& shape = element_at(sequence, index).shape;
    Shape wanted = first;
    if (!fields.stacks && shape.size() == first.size()) {
      wanted[axis] = shape[axis];
      joined[axis] += shape[axis];
      require_size(joined[axis], "the joined length");
    }
    if (shape != wanted) {
      fail(ErrorKind::bad_input,
           "the sequence cannot become one tensor: its first element has shape {}, but element {} has shape "
           "{}",
           to_string(first), index, to_string(shape));
    }
  }
  return joined;
}

void run_join(KernelContext& context) {
  const auto& fields = context.attributes<SequenceJoinAttributes>();
  const Sequence& sequence = sequence_at(context);
  const Shape shape =
      sequence.size() > 0 ? joined_shape(sequence, fields) : shape_of_empty_stack(fields, context.bindings);
  const TensorType declared = joined_type(
      fields, context.has_input(1) ? context.input(1).integer_at(0) : Dim::unknown(), context.bindings);
  const TensorType found{sequence.element_type.element, dims_of(shape)};
  if (contradict(declared, found)) {
    fail(ErrorKind::bad_input, "the elements make up {}, not {}", to_string(found), to_string(declared));
  }
  const TensorView& output = declared.constant_shape() ? context.output() : context.allocate_output(0, shape);
  if (output.size() == 0) return;
  const int axis = normalise_axis(fields.axis, output.rank());
  const int64_t rows = element_count(std::span(shape).first(axis));
  auto* target = output.as<std::byte>();
  for (int64_t index = 0; index < sequence.size(); ++index) {
    const Tensor& element = element_at(sequence, index);
    const size_t bytes = bytes_from(element, axis);
    copy_rows(element.as<std::byte>(), bytes, target, bytes_from(output, axis), bytes, rows);
    target += bytes;
  }
}

}  // namespace

constinit const Op ops::sequence_insert = {
    .name = "SequenceInsert",
    .summary = "The sequence with one more element. A negative position counts from the end.",
    .inputs = "sequence, value, position",
    .infer = infer_edit<2>,
    .kernel = run_insert,
    .has_effects = true};
constinit const Op ops::sequence_erase = {
    .name = "SequenceErase",
    .summary = "The sequence without that element. A negative position counts from the end.",
    .inputs = "sequence, position",
    .infer = infer_edit<1>,
    .kernel = run_erase,
    .has_effects = true};
constinit const Op ops::sequence_cut = {
    .name = "SequenceCut",
    .summary =
        "A sequence of pieces along the axis. A scalar is the length of all, though the last may be shorter.",
    .inputs = "x, lengths",
    .default_attributes = defaults_of<SequenceCutAttributes>,
    .infer = infer_cut,
    .kernel = run_cut,
    .has_effects = true};
constinit const Op ops::sequence_join = {
    .name = "SequenceJoin",
    .summary = "Joins or stacks the elements along the axis. Stacking none takes their unknown sizes as 0.",
    .inputs = "sequence, size?",
    .default_attributes = defaults_of<SequenceJoinAttributes>,
    .infer = infer_join,
    .kernel = run_join,
    .has_effects = true};

void register_sequence_edit_ops(OpList& list) {
  list.insert(list.end(),
              {&ops::sequence_insert, &ops::sequence_erase, &ops::sequence_cut, &ops::sequence_join});
}

}  // namespace graphmill
