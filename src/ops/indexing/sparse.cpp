#include "ops/indexing/sparse.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <numeric>

#include "base/pacer.h"
#include "ir/kernel_context.h"
#include "ir/op_rules.h"
#include "ops/common/size_rules.h"
#include "ops/common/strided_walk.h"

namespace graphmill {
namespace {

TensorType int64_type(Dims shape) {
  return {ElementType::int64, std::move(shape)};
}

Dim size_on(const TensorType& type, int axis) {
  return type.shape ? type.dim(axis) : Dim::unknown();
}

Dim int64_vector_length(const TypeContext& context, int index, std::string_view what) {
  require_element(context.input(index), ElementType::int64, what);
  require_rank(context.input(index), 1, what);
  return size_on(context.input(index), 0);
}

// Checks the indices at input 0 against the dense shape, if there is one. Returns {count, rank}.
Dims sparse_sizes(const TypeContext& context, std::optional<int> shape_input) {
  const TensorType& indices = context.input(0);
  require_element(indices, ElementType::int64, "the indices");
  require_rank(indices, 2, "the indices");
  Dim rank = size_on(indices, 1);
  if (shape_input)
    rank =
        require_equal(int64_vector_length(context, *shape_input, "the dense shape"), rank, "the dense rank");
  return {size_on(indices, 0), rank};
}

Shape integers_of(const TensorView& tensor) {
  Shape values(tensor.size());
  convert_elements(tensor.type, tensor.data, ElementType::int64, values.data(), tensor.size());
  return values;
}

std::span<int64_t> entry_of(const TensorView& indices, int64_t position) {
  return {indices.as<int64_t>() + (position * indices.shape[1]), static_cast<size_t>(indices.shape[1])};
}

void infer_reshape(TypeContext& context) {
  const Dim count = sparse_sizes(context, 1)[0];
  const Dim rank = int64_vector_length(context, 2, "the new shape");
  context.add_output(int64_type({count, rank}));
  context.add_output(int64_type({rank}));
}

// A sparse tensor may stand for more elements than element_count allows.
int64_t dense_count(const Shape& shape) {
  int64_t count = 1;
  for (const int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(count, size, &count))
      fail(ErrorKind::bad_input, "the dense shape {} is negative or too large", to_string(shape));
  }
  return count;
}

void run_reshape(KernelContext& context) {
  const Shape from = integers_of(context.input(1));
  Shape to = integers_of(context.input(2));
  if (const auto open = std::ranges::find(to, -1); open != to.end()) {
    *open = 1;
    *open = dense_count(from) / std::max<int64_t>(dense_count(to), 1);
  }
  if (dense_count(from) != dense_count(to)) {
    fail(ErrorKind::bad_input, "{} cannot be reshaped to {}", to_string(from),
         to_string(integers_of(context.input(2))));
  }
  std::ranges::copy(to, context.output(1).as<int64_t>());
  for (int64_t position = 0; position < context.input(0).shape[0]; ++position) {
    const std::span<int64_t> entry = entry_of(context.input(0), position);
    if (!std::ranges::equal(entry, from,
                            [](int64_t index, int64_t size) { return index >= 0 && index < size; }))
      fail(ErrorKind::bad_input, "the index {} is outside the shape {}", to_string(entry), to_string(from));
    int64_t offset = 0;
    for (size_t axis = 0; axis < from.size(); ++axis) offset = (offset * from[axis]) + entry[axis];
    for (size_t axis = to.size(); axis-- > 0; offset /= to[axis])
      entry_of(context.output(), position)[axis] = offset % to[axis];
  }
}

void infer_order(TypeContext& context) {
  context.add_output(int64_type({sparse_sizes(context, std::nullopt)[0]}));
}

void run_order(KernelContext& context) {
  const std::span<int64_t> order(context.output().as<int64_t>(), context.output().size());
  std::iota(order.begin(), order.end(), 0);
  const TensorView& indices = context.input(0);
  Pacer pacer;
  const auto precedes = [&, entries = indices.as<int64_t>(), rank = indices.shape[1]](int64_t first,
                                                                                      int64_t second) {
    pacer.count();
    const int64_t* end = entries + ((first + 1) * rank);
    const auto [left, right] = std::mismatch(end - rank, end, entries + (second * rank));
    return left != end && *left < *right;
  };
  // Most come in order already.
  if (!std::ranges::is_sorted(order, precedes)) std::ranges::stable_sort(order, precedes);
}

void infer_slice(TypeContext& context) {
  const Dim rank = sparse_sizes(context, 1)[1];
  require_equal(int64_vector_length(context, 2, "the start"), rank, "the length of the start");
  require_equal(int64_vector_length(context, 3, "the size"), rank, "the length of the size");
  context.outputs = {int64_type({Dim::unknown(), rank}), int64_type({Dim::unknown()}), int64_type({rank})};
}

void run_slice(KernelContext& context) {
  const TensorView& indices = context.input(0);
  const Shape start = integers_of(context.input(2));
  Shape size = integers_of(context.input(3));
  for (size_t axis = 0; axis < size.size(); ++axis) {
    const int64_t whole = context.input(1).integer_at(axis);
    if (std::min({start[axis], size[axis], whole}) < 0)
      fail(ErrorKind::bad_input, "the shape, start or size is negative on axis {}", axis);
    size[axis] = std::clamp<int64_t>(whole - start[axis], 0, size[axis]);
  }
  std::ranges::copy(size, context.output(2).as<int64_t>());
  std::vector<int64_t> kept;
  for (int64_t position = 0; position < indices.shape[0]; ++position) {
    const std::span<int64_t> entry = entry_of(indices, position);
    bool is_inside = true;
    for (size_t axis = 0; axis < size.size(); ++axis)
      is_inside = is_inside && entry[axis] >= start[axis] && entry[axis] - start[axis] < size[axis];
    if (is_inside) kept.push_back(position);
  }
  const TensorView& output = context.allocate_output(0, {std::ssize(kept), indices.shape[1]});
  for (size_t position = 0; position < kept.size(); ++position)
    std::ranges::transform(entry_of(indices, kept[position]), start, entry_of(output, position).begin(),
                           std::minus());
  std::ranges::copy(kept, context.allocate_output(1, {std::ssize(kept)}).as<int64_t>());
}

void infer_fill_empty_rows(TypeContext& context) {
  const Dims sizes = sparse_sizes(context, 2);
  const TensorType& values = context.input(1);
  if (sizes[1] == 0) fail(ErrorKind::bad_model, "a scalar has no rows to fill");
  require_rank(values, 1, "the values");
  require_equal(size_on(values, 0), sizes[0], "the number of values");
  require_element(context.input(3), values.element, "the default");
  require_element_count(context.input(3), 1, "the default");
  const std::optional<Dims> shape = integer_list(context, 2);
  context.outputs = {int64_type({Dim::unknown(), sizes[1]}),
                     {values.element, Dims{Dim::unknown()}},
                     checked_type(ElementType::boolean, Dims{shape ? shape->front() : Dim::unknown()}),
                     int64_type({sizes[0]})};
}

int64_t checked_row(int64_t row, int64_t rows) {
  if (row < 0 || row >= rows) fail(ErrorKind::bad_input, "row {} is out of range [0, {})", row, rows);
  return row;
}

void run_fill_empty_rows(KernelContext& context) {
  const TensorView& indices = context.input(0);
  const int64_t rows = context.output(2).size();
  auto* is_empty = context.output(2).as<bool>();
  // First each row's count, then where its next entry goes.
  std::vector<int64_t> next(rows);
  for (int64_t position = 0; position < indices.shape[0]; ++position)
    ++next[checked_row(entry_of(indices, position)[0], rows)];
  int64_t total = 0;
  for (int64_t row = 0; row < rows; ++row) {
    is_empty[row] = next[row] == 0;
    total += std::max<int64_t>(std::exchange(next[row], total), 1);
  }
  const TensorView& filled = context.allocate_output(0, {total, indices.shape[1]});
  const TensorView& values = context.allocate_output(1, {total});
  std::fill_n(filled.as<int64_t>(), filled.size(), 0);
  fill_with(context.input(3).data, values);
  for (int64_t row = 0; row < rows; ++row) entry_of(filled, next[row])[0] = row;
  const std::span places(context.output(3).as<int64_t>(), indices.shape[0]);
  const int64_t rank = indices.shape[1];
  with_element_size(values.type, [&](auto bytes) {
    const auto* given = context.input(1).as<std::byte>();
    const int64_t* entry = indices.as<int64_t>();
    for (int64_t& place : places) {
      place = next[*entry]++;
      for (int64_t axis = 0; axis < rank; ++axis) filled.as<int64_t>()[(place * rank) + axis] = *entry++;
      std::memcpy(values.as<std::byte>() + (place * bytes), std::exchange(given, given + bytes), bytes);
    }
  });
}

void infer_ragged_to_dense(TypeContext& context) {
  const TensorType& values = context.input(1);
  const std::optional<Dims> wanted = index_list(context, 0, "the shape");
  if (values.has_rank(0)) fail(ErrorKind::bad_model, "the values must not be a scalar");
  require_element(context.input(2), values.element, "the default");
  if (context.input(2).shape && differ(product(*context.input(2).shape), 1))
    fail(ErrorKind::unsupported, "only one element can be the default, not {}", to_string(context.input(2)));
  index_list(context, 3, "the partition");
  if (context.has_input(4)) {
    require_index_type(context.input(4), "the row count");
    require_element_count(context.input(4), 1, "the row count");
  }
  std::optional<Dims> shape = values.shape;
  if (shape) {
    // The number of rows stays unknown, so that the kernel always sizes the output.
    shape->front() = Dim::unknown();
    shape->insert(shape->begin(), Dim::unknown());
  }
  if (shape && wanted && context.input(0).has_rank(1)) {
    require_length(wanted, shape->size(), "the shape");
    if ((*wanted)[1].is_known() && (*wanted)[1].lowest() >= 0) (*shape)[1] = (*wanted)[1];
    for (size_t axis = 2; axis < shape->size(); ++axis) {
      if (differ((*wanted)[axis], -1) && differ((*wanted)[axis], (*shape)[axis]))
        fail(ErrorKind::unsupported, "only the ragged axes can be cut or padded, not axis {}", axis);
    }
  }
  context.add_output(checked_type(values.element, std::move(shape)));
}

// Where each row starts among the values, and where the last one ends.
Shape row_splits(const KernelContext& context) {
  Shape partition = integers_of(context.input(3));
  const int64_t count = context.input(1).shape[0];
  if (!std::ranges::is_sorted(partition))
    fail(ErrorKind::bad_input, "the partition of the rows is not sorted");
  if (!context.has_input(4)) {
    if (partition.empty() || partition.front() != 0 || partition.back() > count)
      fail(ErrorKind::bad_input, "the row splits must go from 0 to at most {}", count);
    return partition;
  }
  if (std::ssize(partition) != count)
    fail(ErrorKind::bad_input, "there are {} row numbers for {} values", partition.size(), count);
  const int64_t rows = context.input(4).integer_at(0);
  require_size(rows, "the row count");
  Shape splits(rows + 1);
  for (const int64_t row : partition) ++splits[checked_row(row, rows) + 1];
  std::partial_sum(splits.begin(), splits.end(), splits.begin());
  return splits;
}

void run_ragged_to_dense(KernelContext& context) {
  const TensorView& values = context.input(1);
  const Shape splits = row_splits(context);
  const int64_t rows = std::ssize(splits) - 1;
  Shape shape = values.shape;
  shape[0] = 0;
  for (int64_t row = 0; row < rows; ++row) shape[0] = std::max(shape[0], splits[row + 1] - splits[row]);
  shape.insert(shape.begin(), rows);
  for (int axis = 0; context.input(0).rank() == 1 && axis < 2; ++axis) {
    if (context.input(0).integer_at(axis) >= 0) shape[axis] = context.input(0).integer_at(axis);
  }
  const TensorView& output = context.allocate_output(0, shape);
  if (output.size() == 0) return;
  fill_with(context.input(2).data, output);
  const int64_t inner = element_count(std::span(shape).subspan(2));
  for (int64_t row = 0; row < std::min(rows, shape[0]); ++row) {
    const int64_t length = std::min(splits[row + 1] - splits[row], shape[1]) * inner;
    std::copy(address_of(values, splits[row] * inner), address_of(values, (splits[row] * inner) + length),
              address_of(output, row * shape[1] * inner));
  }
}

void infer_combine_sets(TypeContext& context) {
  const ElementType element = context.input(0).element;
  if (element != ElementType::string) require_integer(context.input(0), "the first sets");
  require_element(context.input(1), element, "the second sets");
  const Dim rank = context.input(0).shape ? context.input(0).rank() : Dim::unknown();
  context.outputs = {int64_type({Dim::unknown(), rank}), {element, Dims{Dim::unknown()}}, int64_type({rank})};
}

// Ordered by value, which is a string or an integer. The address is that of an element with the value.
using Set = std::map<std::pair<std::string_view, int64_t>, const std::byte*>;

Set set_at(const TensorView& sets, int64_t group) {
  Set set;
  for (int64_t index = group * sets.shape.back(); index < (group + 1) * sets.shape.back(); ++index) {
    const bool is_text = sets.type == ElementType::string;
    set[{is_text ? sets.string_at(index) : "", is_text ? 0 : sets.integer_at(index)}] =
        address_of(sets, index);
  }
  return set;
}

Set combined_sets(Set first, Set second, SetOperation operation) {
  if (operation == SetOperation::either) {
    first.merge(second);
  } else {
    const bool drops_shared = operation == SetOperation::difference;
    std::erase_if(first, [&](const auto& member) { return second.contains(member.first) == drops_shared; });
  }
  return first;
}

void run_combine_sets(KernelContext& context) {
  const TensorView& first = context.input(0);
  const TensorView& second = context.input(1);
  if (first.rank() < 2 || first.rank() != second.rank() ||
      !std::equal(first.shape.begin(), first.shape.end() - 1, second.shape.begin())) {
    fail(ErrorKind::bad_input,
         "sets need two axes or more and may differ only in the last, but are {} and {}",
         to_string(first.shape), to_string(second.shape));
  }
  const Shape groups(first.shape.begin(), first.shape.end() - 1);
  const Shape strides = strides_of(groups);
  const int64_t group_count = first.size() + second.size() > 0 ? element_count(groups) : 0;
  std::vector<int64_t> indices;
  std::vector<const std::byte*> members;
  int64_t largest = 0;
  for (int64_t group = 0; group < group_count; ++group) {
    int64_t size = 0;
    for (const auto& [value, member] : combined_sets(set_at(first, group), set_at(second, group),
                                                     context.attributes<SetAttributes>().operation)) {
      for (size_t axis = 0; axis < groups.size(); ++axis)
        indices.push_back(group / strides[axis] % groups[axis]);
      indices.push_back(size++);
      members.push_back(member);
    }
    largest = std::max(largest, size);
  }
  std::ranges::copy(indices, context.allocate_output(0, {std::ssize(members), first.rank()}).as<int64_t>());
  auto* values = context.allocate_output(1, {std::ssize(members)}).as<std::byte>();
  for (const std::byte* member : members) values = std::copy_n(member, size_of(first.type), values);
  *std::ranges::copy(groups, context.output(2).as<int64_t>()).out = largest;
}

}  // namespace

constinit const Op ops::sparse_reshape = {
    .name = "SparseReshape",
    .summary = "The new indices, and the new shape with its -1 filled in.",
    .inputs = "indices, shape, new_shape",
    .infer = infer_reshape,
    .kernel = run_reshape,
    .axes = rules::opaque};
constinit const Op ops::sparse_order = {
    .name = "SparseOrder",
    .summary = "The positions of the entries in row-major order. Equal ones keep their order.",
    .inputs = "indices",
    .infer = infer_order,
    .kernel = run_order,
    .axes = rules::opaque};
constinit const Op ops::sparse_slice = {
    .name = "SparseSlice",
    .summary = "The indices within the box, the positions that they come from, and its shape.",
    .inputs = "indices, shape, start, size",
    .infer = infer_slice,
    .kernel = run_slice,
    .axes = rules::opaque};
constinit const Op ops::sparse_fill_empty_rows = {
    .name = "SparseFillEmptyRows",
    .summary =
        "The indices and values, by row and with an entry in each row; which rows were empty; and where each "
        "entry went.",
    .inputs = "indices, values, shape, default",
    .infer = infer_fill_empty_rows,
    .kernel = run_fill_empty_rows,
    .axes = rules::opaque};
constinit const Op ops::ragged_to_dense = {
    .name = "RaggedToDense",
    .summary =
        "The rows, cut or padded to the shape, where -1 or a scalar means as large as needed. The partition "
        "is each value's row if there is a count, or else the row splits.",
    .inputs = "shape, values, default, partition, row_count?",
    .infer = infer_ragged_to_dense,
    .kernel = run_ragged_to_dense,
    .axes = rules::opaque};
constinit const Op ops::combine_sets = {.name = "CombineSets",
                                        .summary =
                                            "Combines sets of integers or strings along the last axes. Gives "
                                            "sparse indices, ascending values and the dense shape.",
                                        .inputs = "first, second",
                                        .default_attributes = defaults_of<SetAttributes>,
                                        .infer = infer_combine_sets,
                                        .kernel = run_combine_sets,
                                        .axes = rules::opaque};

void register_sparse_ops(OpList& list) {
  list.insert(list.end(), {&ops::sparse_reshape, &ops::sparse_order, &ops::sparse_slice,
                           &ops::sparse_fill_empty_rows, &ops::ragged_to_dense, &ops::combine_sets});
}

}  // namespace graphmill
