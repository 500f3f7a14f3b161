#include "ops/indexing/search.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/pacer.h"
#include "ir/op_rules.h"
#include "ops/common/contents.h"
#include "ops/common/loops.h"
#include "ops/common/size_rules.h"
#include "ops/common/strided_walk.h"

namespace graphmill {
namespace {

void require_comparable(const TensorType& type) {
  if (!is_convertible(type.element) && type.element != ElementType::string) {
    fail(ErrorKind::unsupported, "elements of type {} cannot be compared", name_of(type.element));
  }
}

TensorType positions_type(const Dim& count) {
  return {ElementType::int64, Dims{count}};
}

void give_output(KernelContext& context, int index, const std::vector<int64_t>& values) {
  std::ranges::copy(values, context.allocate_output(index, {std::ssize(values)}).as<int64_t>());
}

// Calls body(first, second), which give the elements of two inputs of one type in a form that `precedes`
// orders.
template <typename Body>
void with_elements(const KernelContext& context, int first, int second, const Body& body) {
  if (context.input(first).type == ElementType::string) {
    return body([&](int64_t index) { return context.input(first).string_at(index); },
                [&](int64_t index) { return context.input(second).string_at(index); });
  }
  with_wide_type(context.input(first).type, [&]<typename T>(T) {
    const WideInput<T> one(context, first);
    const WideInput<T> other(context, second);
    body([&](int64_t index) { return one[index]; }, [&](int64_t index) { return other[index]; });
  });
}

template <typename T>
bool precedes(T first, T second) {
  if constexpr (std::is_floating_point_v<T>) {
    return beats(second, first, true);
  } else {
    return first < second;
  }
}

template <typename T>
bool is_nan_element(T element) {
  if constexpr (std::is_floating_point_v<T>) return std::isnan(element);
  return false;
}

void infer_unique(TypeContext& context) {
  const TensorType& input = context.input(0);
  require_comparable(input);
  context.outputs.assign(3, positions_type(Dim::unknown()));
  if (input.shape) {
    const int axis = normalise_axis(context.attributes<UniqueAttributes>().axis, input.rank());
    context.outputs[1] = positions_type(input.dim(axis));
  }
}

// Both of these write the number of each slice's group, and return the first slice of each group.

// Where a slice is one element, only the distinct ones are sorted. Zeros of both signs hash alike.
template <typename Elements>
std::vector<int64_t> group_by_hashing(const Elements& element, int64_t count,
                                      const UniqueAttributes& attributes, int64_t* groups) {
  absl::flat_hash_map<decltype(element(0)), int64_t> numbers;
  std::optional<int64_t> nan_number;
  std::vector<int64_t> firsts;
  Pacer pacer;
  for (int64_t index = 0; index < count; ++index) {
    pacer.count();
    const int64_t next = std::ssize(firsts);
    if (!is_nan_element(element(index))) {
      groups[index] = numbers.try_emplace(element(index), next).first->second;
    } else {
      if (!nan_number || !attributes.nan_equals_nan) nan_number = next;
      groups[index] = *nan_number;
    }
    if (groups[index] == next) firsts.push_back(index);
  }
  if (!attributes.is_sorted) return firsts;
  std::ranges::stable_sort(firsts, [&](int64_t first, int64_t second) {
    pacer.count();
    return precedes(element(first), element(second));
  });
  std::vector<int64_t> places(firsts.size());
  for (int64_t place = 0; place < std::ssize(firsts); ++place) places[groups[firsts[place]]] = place;
  for (int64_t& group : std::span(groups, count)) group = places[group];
  return firsts;
}

// The two functions take the offsets of elements.
std::vector<int64_t> group_by_sorting(const Lines& lines, const UniqueAttributes& attributes,
                                      absl::FunctionRef<bool(int64_t, int64_t)> precedes,
                                      absl::FunctionRef<bool(int64_t)> is_nan, int64_t* groups) {
  Pacer pacer;
  const auto is_lower = [&](int64_t first, int64_t second) {
    for (int64_t line = 0; line < lines.count; ++line) {
      pacer.count();
      if (precedes(lines.offset(line, first), lines.offset(line, second))) return true;
      if (precedes(lines.offset(line, second), lines.offset(line, first))) return false;
    }
    return false;
  };
  const auto equals_nothing = [&](int64_t slice) {
    for (int64_t line = 0; !attributes.nan_equals_nan && line < lines.count; ++line) {
      if (is_nan(lines.offset(line, slice))) return true;
    }
    return false;
  };
  std::vector<int64_t> order(lines.length);
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), is_lower);
  // Each slice first learns where its like first occurs, and then that one's number.
  std::vector<int64_t> firsts;
  for (const int64_t slice : order) {
    if (firsts.empty() || is_lower(firsts.back(), slice) || equals_nothing(slice)) firsts.push_back(slice);
    groups[slice] = firsts.back();
  }
  if (!attributes.is_sorted) std::ranges::sort(firsts);
  std::vector<int64_t> numbers(lines.length);
  for (size_t number = 0; number < firsts.size(); ++number) numbers[firsts[number]] = number;
  for (int64_t slice = 0; slice < lines.length; ++slice) groups[slice] = numbers[groups[slice]];
  return firsts;
}

void run_unique(KernelContext& context) {
  const auto& attributes = context.attributes<UniqueAttributes>();
  const Lines lines(context.input(0).shape, attributes.axis);
  auto* groups = context.output(1).as<int64_t>();
  std::vector<int64_t> firsts;
  with_elements(context, 0, 0, [&](const auto& one, const auto& other) {
    firsts = lines.count == 1
                 ? group_by_hashing(one, lines.length, attributes, groups)
                 : group_by_sorting(
                       lines, attributes,
                       [&](int64_t first, int64_t second) { return precedes(one(first), other(second)); },
                       [&](int64_t offset) { return is_nan_element(one(offset)); }, groups);
  });
  std::vector<int64_t> counts(firsts.size());
  for (const int64_t group : std::span(groups, lines.length)) ++counts[group];
  give_output(context, 0, firsts);
  give_output(context, 2, counts);
}

bool has_constant_inputs(const TypeContext& context) {
  return context.input(0).constant_contents() && context.input(1).constant_contents();
}

// Lists of axes are followed, since shapes depend on them.
void infer_difference(TypeContext& context) {
  require_comparable(context.input(0));
  require_rank(context.input(0), 1, "the input");
  require_rank(context.input(1), 1, "the others");
  require_element(context.input(1), context.input(0).element, "the others");
  if (!has_constant_inputs(context)) return context.add_output(positions_type(Dim::unknown()));
  const Dims& values = *context.input(0).contents;
  Dims positions;
  for (int64_t index = 0; index < std::ssize(values); ++index) {
    if (std::ranges::count(*context.input(1).contents, values[index]) == 0) positions.emplace_back(index);
  }
  context.add_output(with_contents(positions_type(std::ssize(positions)), positions));
}

void run_difference(KernelContext& context) {
  std::vector<int64_t> positions;
  with_elements(context, 0, 1, [&](const auto& element, const auto& other) {
    absl::flat_hash_set<decltype(other(0))> others;
    Pacer pacer;
    for (int64_t index = 0; index < context.input(1).shape[0]; ++index) {
      pacer.count();
      if (!is_nan_element(other(index))) others.insert(other(index));
    }
    for (int64_t index = 0; index < context.input(0).shape[0]; ++index) {
      pacer.count();
      if (!others.contains(element(index))) positions.push_back(index);
    }
  });
  give_output(context, 0, positions);
}

void infer_search_sorted(TypeContext& context) {
  const auto& attributes = context.attributes<SearchSortedAttributes>();
  const TensorType& sorted = context.input(0);
  const TensorType& values = context.input(1);
  if (attributes.is_exact && attributes.after_equals)
    fail(ErrorKind::bad_model, "an exact search cannot place a value after its equals");
  require_comparable(sorted);
  require_element(values, sorted.element, "the values");
  if (sorted.shape && sorted.rank() != 1) {
    require_rank(sorted, 2, "the sorted rows");
    require_rank(values, 2, "the values");
    if (values.shape) require_equal(values.dim(0), sorted.dim(0), "the number of rows");
  }
  context.add_output({ElementType::int64, values.shape});
}

// The first index from `first` on, of `count`, for which is_before(index) is false.
template <typename Predicate>
int64_t bisect(int64_t first, int64_t count, const Predicate& is_before) {
  // Without a branch on the answer, which no processor could predict.
  while (count > 0) {
    const int64_t half = count / 2;
    const int64_t moves = is_before(first + half) ? 1 : 0;
    first += -moves & (count - half);
    count = half;
  }
  return first;
}

void run_search_sorted(KernelContext& context) {
  const auto [after_equals, is_exact] = context.attributes<SearchSortedAttributes>();
  const int64_t length = context.input(0).shape.back();
  const int64_t count = context.output().size();
  const int64_t per_row = context.input(0).rank() == 1 ? count : context.input(1).shape[1];
  auto* places = context.output().as<int64_t>();
  with_elements(context, 0, 1, [&](const auto& sorted, const auto& values) {
    const auto place_of = [&](auto value, int64_t row) {
      if (after_equals) return bisect(row, length, [&](int64_t at) { return !(value < sorted(at)); }) - row;
      if (!is_exact) return bisect(row, length, [&](int64_t at) { return sorted(at) < value; }) - row;
      const int64_t found = bisect(row, length, [&](int64_t at) { return precedes(sorted(at), value); });
      return found < row + length && !precedes(value, sorted(found)) ? found - row : length;
    };
    Pacer pacer;
    for (int64_t index = 0, row = 0; index < count; row += length) {
      for (const int64_t end = index + per_row; index < end; ++index) {
        pacer.count();
        places[index] = place_of(values(index), row);
      }
    }
  });
}

AxisLink search_sorted_axes(const InputAxis& from) {
  return from.input == 0 && from.is(-1) ? AxisLink{.kind = AxisLink::Kind::mixed} : AxisLink::kept(from.axis);
}

}  // namespace

constinit const Op ops::unique = {
    .name = "Unique",
    .summary =
        "Where each distinct slice along the axis first occurs, which of them each slice is, and how "
        "often each occurs.",
    .default_attributes = defaults_of<UniqueAttributes>,
    .infer = infer_unique,
    .kernel = run_unique,
    .axes = rules::opaque};
constinit const Op ops::difference = {
    .name = "Difference",
    .summary = "The positions of the elements that are not among the others.",
    .inputs = "x[n], others[m]",
    .infer = infer_difference,
    .kernel = run_difference,
    .axes = rules::opaque};
constinit const Op ops::search_sorted = {
    .name = "SearchSorted",
    .summary = "Where each value would go in a sorted vector, or in its own row of a sorted matrix.",
    .inputs = "sorted, values",
    .default_attributes = defaults_of<SearchSortedAttributes>,
    .infer = infer_search_sorted,
    .kernel = run_search_sorted,
    .axes = search_sorted_axes,
    .flops = rules::no_flops,
    .halves = Halves::as_given};

void register_search_ops(OpList& list) {
  list.insert(list.end(), {&ops::unique, &ops::difference, &ops::search_sorted});
}

}  // namespace graphmill
