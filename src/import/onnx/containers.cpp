#include "import/onnx/containers.h"

#include <algorithm>

#include "ops/common/type_rules.h"
#include "ops/elementwise/binary.h"
#include "ops/sequence/sequence.h"
#include "ops/sequence/sequence_edit.h"
#include "ops/shape/movement.h"

namespace graphmill::onnx {
namespace {

// Each change copies the list, so a long one is left to the run.
constexpr int64_t max_items = 256;

Term token(Scope& scope, Notes notes, std::vector<Value*> items) {
  const Term value = scope.scalar(0);
  notes.items = std::move(items);
  scope.notes(value) = std::move(notes);
  return value;
}

const TensorType& require_tensor(Scope& scope, const Value* value) {
  const Notes& notes = scope.notes(value);
  if (notes.is_container()) fail(ErrorKind::unsupported, "a sequence cannot hold {}", kind_of(notes));
  return value->type();
}

// The index into the items, if the position is a constant in [-size, size + beyond).
std::optional<int64_t> known_index(const Notes& notes, const Value* position, int beyond = 0) {
  const std::optional<Shape> given = position->type().constant_contents();
  if (!notes.items || !given || given->size() != 1 || !is_signed_integer(position->type().element))
    return std::nullopt;
  const int64_t size = std::ssize(*notes.items);
  const int64_t index = given->front() < 0 ? given->front() + size : given->front();
  return index >= 0 && index < size + beyond ? std::optional(index) : std::nullopt;
}

// As a Split, where the number of pieces is known.
std::optional<std::vector<Value*>> known_pieces(Scope& scope, Value* x, Value* lengths, int64_t axis) {
  const std::optional<Shape> shape = lengths->type().constant_shape();
  if (!shape || shape->size() > 1) return std::nullopt;
  int64_t count = shape->empty() ? 0 : shape->front();
  if (shape->empty()) {
    const std::optional<Shape> each = lengths->type().constant_contents();
    if (!each || each->front() < 1 || !x->type().shape || !x->type().dim(axis).is_constant())
      return std::nullopt;
    const int64_t total = x->type().dim(axis).value();
    count = total == 0 ? 0 : (total - 1) / each->front() + 1;
    if (count == 0 || count > max_items) return std::nullopt;
    Shape sizes(count, each->front());
    sizes.back() = total - (count - 1) * each->front();
    lengths = scope.vector(sizes);
  }
  if (count == 0 || count > max_items) return std::nullopt;
  const Node& split =
      scope.add(ops::split, {x, lengths}, SplitAttributes{.axis = axis, .parts = count})->producer();
  std::vector<Value*> pieces(count);
  for (int index = 0; index < count; ++index) pieces[index] = &split.output(index);
  return pieces;
}

}  // namespace

std::string_view kind_of(const Notes& notes) {
  if (notes.is_optional) return notes.is_sequence ? "an optional sequence" : "an optional";
  return notes.is_sequence ? "a sequence" : "a tensor";
}

Notes common_notes(const Notes& first, const Notes& second) {
  if (kind_of(first) != kind_of(second)) {
    fail(ErrorKind::bad_model, "a value cannot be both {} and {}", kind_of(first), kind_of(second));
  }
  if (first.held.element != second.held.element) {
    fail(ErrorKind::bad_model, "{} cannot hold both {} and {}", kind_of(first), name_of(first.held.element),
         name_of(second.held.element));
  }
  Notes common = first.is_empty ? second : first;
  if (!first.is_empty && !second.is_empty) common.held = common_type(first.held, second.held);
  common.items.reset();
  return common;
}

Notes sequence_notes(const TensorType& held) {
  return {.is_sequence = true, .held = {held.element, held.shape}};
}

Term empty_container(Scope& scope, ElementType element, bool is_sequence, bool is_optional) {
  return token(scope,
               {.is_sequence = is_sequence, .is_optional = is_optional, .held = {element}, .is_empty = true},
               {});
}

Term make_sequence(Scope& scope, const std::vector<Value*>& tensors) {
  Notes notes = sequence_notes(tensors.front()->type());
  for (const Value* tensor : tensors)
    notes = common_notes(notes, sequence_notes(require_tensor(scope, tensor)));
  return token(scope, std::move(notes), tensors);
}

Term make_optional(Scope& scope, Value* element) {
  Notes notes = scope.notes(element);
  if (notes.is_optional) fail(ErrorKind::bad_model, "an optional cannot hold an optional");
  if (!notes.is_sequence) notes.held = {element->type().element, element->type().shape};
  notes.is_optional = true;
  return token(scope, std::move(notes), {element});
}

Term with_notes(Scope& scope, Value* handle, Notes notes) {
  notes.items.reset();
  scope.notes(handle) = std::move(notes);
  return scope.term(handle);
}

Term materialise(Scope& scope, Value* value) {
  const Notes& notes = scope.notes(value);
  if (!notes.items) return scope.term(value);
  const ElementType element =
      notes.is_optional && notes.is_sequence ? ElementType::handle : notes.held.element;
  Value* handle = scope.add(ops::sequence_new, {scope.scalar(0)}, NewSequenceAttributes{{element}});
  for (Value* item : *notes.items) handle = scope.add(ops::sequence_push, {handle, materialise(scope, item)});
  return with_notes(scope, handle, notes);
}

Term length_of(Scope& scope, Value* container) {
  const Notes& notes = scope.notes(container);
  if (notes.items) return scope.scalar(std::ssize(*notes.items));
  return scope.add(ops::sequence_size, {container}).cast(ElementType::int64);
}

Term read_at(Scope& scope, Value* container, Value* position) {
  Notes notes = scope.notes(container);
  if (const std::optional<int64_t> index = known_index(notes, position))
    return scope.term((*notes.items)[*index]);
  const Term given = scope.term(position).cast(ElementType::int64);
  const Term index = where(given < 0, given + length_of(scope, container), given);
  const bool holds_sequence = notes.is_optional && notes.is_sequence;
  const Term element = scope.add(
      ops::sequence_read, {materialise(scope, container), nullptr, index},
      SequenceReadAttributes{holds_sequence ? TensorType{ElementType::handle, Dims{}} : notes.held});
  notes.is_optional = false;
  return holds_sequence ? with_notes(scope, element, std::move(notes)) : element;
}

Term unwrap(Scope& scope, Value* value) {
  return scope.notes(value).is_optional ? read_at(scope, value, scope.scalar(0)) : scope.term(value);
}

Term insert(Scope& scope, Value* sequence, Value* tensor, Value* position) {
  const Notes& before = scope.notes(sequence);
  const Notes after = common_notes(before, sequence_notes(require_tensor(scope, tensor)));
  if (before.items && std::ssize(*before.items) < max_items) {
    std::vector<Value*> items = *before.items;
    if (const std::optional<int64_t> index =
            position != nullptr ? known_index(before, position, 1) : std::ssize(items)) {
      items.insert(items.begin() + *index, tensor);
      return token(scope, after, std::move(items));
    }
  }
  const Op& op = position != nullptr ? ops::sequence_insert : ops::sequence_push;
  return with_notes(scope, scope.add(op, {materialise(scope, sequence), tensor, position}), after);
}

Term erase(Scope& scope, Value* sequence, Value* position) {
  const Notes& notes = scope.notes(sequence);
  if (position == nullptr) position = scope.scalar(-1);
  const std::optional<int64_t> index = known_index(notes, position);
  if (!index || std::ssize(*notes.items) > max_items) {
    return with_notes(scope, scope.add(ops::sequence_erase, {materialise(scope, sequence), position}), notes);
  }
  std::vector<Value*> items = *notes.items;
  items.erase(items.begin() + *index);
  return token(scope, notes, std::move(items));
}

Term cut(Scope& scope, Value* x, Value* lengths, int64_t axis, bool squeezes) {
  Notes notes = sequence_notes(require_tensor(scope, x));
  if (notes.held.shape) {
    Dims& shape = *notes.held.shape;
    axis = normalise_axis(axis, std::ssize(shape));
    shape[axis] =
        lengths->type().has_rank(0) && lengths->type().constant_contents() == Shape{1} ? 1 : Dim::unknown();
    if (squeezes) shape.erase(shape.begin() + axis);
  }
  std::optional<std::vector<Value*>> pieces = known_pieces(scope, x, lengths, axis);
  if (!pieces) {
    return with_notes(
        scope,
        scope.add(ops::sequence_cut, {x, lengths}, SequenceCutAttributes{.axis = axis, .squeezes = squeezes}),
        notes);
  }
  if (squeezes) {
    for (Value*& piece : *pieces) piece = scope.term(piece).squeeze({axis});
  }
  return make_sequence(scope, *pieces);
}

Term join(Scope& scope, Value* sequence, int64_t axis, bool stacks, Value* length) {
  const Notes& notes = scope.notes(sequence);
  if (!notes.items || notes.items->empty()) {
    return scope.add(ops::sequence_join, {materialise(scope, sequence), length},
                     SequenceJoinAttributes{.type = notes.held, .axis = axis, .stacks = stacks});
  }
  std::vector<Value*> parts = *notes.items;
  if (stacks) {
    for (Value*& part : parts) part = scope.term(part).unsqueeze({axis});
  }
  return scope.add(ops::concat, std::move(parts), AxisAttributes{axis});
}

}  // namespace graphmill::onnx
