#include "ops/indexing/search.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <unordered_map>
#include <unordered_set>

#include "base/pacer.h"
#include "ops/common/contents.h"
#include "ops/common/loops.h"
#include "ops/common/size_rules.h"
#include "ops/common/strided_walk.h"

namespace graphmill {
namespace {

// Bytes that are the same for equal elements. Unset for NaN.
std::optional<std::string_view> key_at(const TensorView& tensor, int64_t index) {
  if (tensor.type == ElementType::string) return tensor.string_at(index);
  if (is_float(tensor.type)) {
    const double value = tensor.double_at(index);
    if (std::isnan(value)) return std::nullopt;
    if (value == 0) return "";
  }
  return std::string_view(reinterpret_cast<const char*>(address_of(tensor, index)), size_of(tensor.type));
}

void require_comparable(const TensorType& type) {
  if (!is_convertible(type.element) && type.element != ElementType::string) {
    fail(ErrorKind::unsupported, "elements of type {} cannot be compared", name_of(type.element));
  }
}

void require_comparable_vector(const TensorType& type, std::string_view what) {
  require_rank(type, 1, what);
  require_comparable(type);
}

TensorType positions_type(const Dim& count) {
  return {ElementType::int64, Dims{count}};
}

void give_output(KernelContext& context, int index, const std::vector<int64_t>& values) {
  std::ranges::copy(values, context.allocate_output(index, {std::ssize(values)}).as<int64_t>());
}

void infer_unique(TypeContext& context) {
  const TensorType& input = context.input(0);
  require_comparable_vector(input, "the input");
  context.add_output(positions_type(Dim::unknown()));
  context.add_output(positions_type(input.shape ? input.dim(0) : Dim::unknown()));
  context.add_output(positions_type(Dim::unknown()));
}

void run_unique(KernelContext& context) {
  const TensorView& input = context.input(0);
  std::unordered_map<std::string_view, int64_t> numbers;
  std::vector<int64_t> firsts;
  std::vector<int64_t> counts;
  Pacer pacer;
  for (int64_t index = 0; index < input.shape[0]; ++index) {
    pacer.count();
    const std::optional<std::string_view> key = key_at(input, index);
    const int64_t next = std::ssize(firsts);
    const int64_t number = key ? numbers.try_emplace(*key, next).first->second : next;
    if (number == next) {
      firsts.push_back(index);
      counts.push_back(0);
    }
    ++counts[number];
    context.output(1).as<int64_t>()[index] = number;
  }
  give_output(context, 0, firsts);
  give_output(context, 2, counts);
}

void infer_unique_slices(TypeContext& context) {
  const TensorType& input = context.input(0);
  require_comparable(input);
  context.outputs.assign(3, positions_type(Dim::unknown()));
  if (input.shape) {
    const int axis = normalise_axis(context.attributes<UniqueSlicesAttributes>().axis, input.rank());
    context.outputs[1] = positions_type(input.dim(axis));
  }
}

// precedes(first, second) orders two elements, by their offsets.
void group_slices(KernelContext& context, absl::FunctionRef<bool(int64_t, int64_t)> precedes) {
  const auto& attributes = context.attributes<UniqueSlicesAttributes>();
  const Lines lines(context.input(0).shape, attributes.axis);
  Pacer pacer;
  const auto is_lower = [&](int64_t first, int64_t second) {
    for (int64_t line = 0; line < lines.count; ++line) {
      pacer.count();
      if (precedes(lines.offset(line, first), lines.offset(line, second))) return true;
      if (precedes(lines.offset(line, second), lines.offset(line, first))) return false;
    }
    return false;
  };
  std::vector<int64_t> order(lines.length);
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), is_lower);
  // Each slice first learns where its like first occurs, and then that one's number.
  auto* groups = context.output(1).as<int64_t>();
  std::vector<int64_t> firsts;
  for (const int64_t slice : order) {
    if (firsts.empty() || is_lower(firsts.back(), slice)) firsts.push_back(slice);
    groups[slice] = firsts.back();
  }
  if (!attributes.is_sorted) std::ranges::sort(firsts);
  std::vector<int64_t> numbers(lines.length);
  for (size_t number = 0; number < firsts.size(); ++number) numbers[firsts[number]] = number;
  std::vector<int64_t> counts(firsts.size());
  for (int64_t slice = 0; slice < lines.length; ++slice) {
    groups[slice] = numbers[groups[slice]];
    ++counts[groups[slice]];
  }
  give_output(context, 0, firsts);
  give_output(context, 2, counts);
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

void run_unique_slices(KernelContext& context) {
  with_elements(context, 0, 0, [&](const auto& one, const auto& other) {
    group_slices(context, [&](int64_t first, int64_t second) { return precedes(one(first), other(second)); });
  });
}

void infer_find_sorted(TypeContext& context) {
  require_comparable_vector(context.input(0), "the sorted elements");
  require_element(context.input(1), context.input(0).element, "the wanted elements");
  context.add_output({ElementType::int64, context.input(1).shape});
}

void run_find_sorted(KernelContext& context) {
  const int64_t length = context.input(0).shape[0];
  with_elements(context, 0, 1, [&](const auto& sorted, const auto& wanted) {
    Pacer pacer;
    for (int64_t index = 0, count = context.output().size(); index < count; ++index) {
      pacer.count();
      int64_t low = 0;
      for (int64_t high = length; low < high;) {
        const int64_t middle = std::midpoint(low, high);
        if (precedes(sorted(middle), wanted(index))) {
          low = middle + 1;
        } else {
          high = middle;
        }
      }
      context.output().as<int64_t>()[index] =
          low < length && !precedes(wanted(index), sorted(low)) ? low : length;
    }
  });
}

bool has_constant_inputs(const TypeContext& context) {
  return context.input(0).constant_contents() && context.input(1).constant_contents();
}

// Lists of axes are followed, since shapes depend on them.
void infer_difference(TypeContext& context) {
  require_comparable_vector(context.input(0), "the input");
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
  std::unordered_set<std::string_view> others;
  Pacer pacer;
  for (int64_t index = 0; index < context.input(1).shape[0]; ++index) {
    pacer.count();
    if (const std::optional<std::string_view> key = key_at(context.input(1), index)) others.insert(*key);
  }
  std::vector<int64_t> positions;
  for (int64_t index = 0; index < context.input(0).shape[0]; ++index) {
    pacer.count();
    const std::optional<std::string_view> key = key_at(context.input(0), index);
    if (!key || !others.contains(*key)) positions.push_back(index);
  }
  give_output(context, 0, positions);
}

void infer_search_sorted(TypeContext& context) {
  const TensorType& sorted = context.input(0);
  const TensorType& values = context.input(1);
  require_number(sorted, "the sorted rows");
  require_element(values, sorted.element, "the values");
  require_rank(sorted, 2, "the sorted rows");
  require_rank(values, 2, "the values");
  if (sorted.shape && values.shape) require_equal(values.dim(0), sorted.dim(0), "the number of rows");
  context.add_output({ElementType::int64, values.shape});
}

struct SearchSorted {
  template <typename T>
  static void run(KernelContext& context) {
    const bool after_equals = context.attributes<SearchSortedAttributes>().after_equals;
    const WideInput<T> sorted(context, 0);
    const WideInput<T> values(context, 1);
    const int64_t length = context.input(0).shape[1];
    const int64_t count = context.input(1).size();
    Pacer pacer;
    for (int64_t index = 0; index < count; ++index) {
      pacer.count();
      const T* row = sorted.data() + (index / context.input(1).shape[1] * length);
      const T* place = after_equals ? std::upper_bound(row, row + length, values[index])
                                    : std::lower_bound(row, row + length, values[index]);
      context.output().as<int64_t>()[index] = place - row;
    }
  }
};

}  // namespace

constinit const Op ops::unique = {.name = "Unique", .infer = infer_unique, .kernel = run_unique};
constinit const Op ops::unique_slices = {.name = "UniqueSlices",
                                         .default_attributes = defaults_of<UniqueSlicesAttributes>,
                                         .infer = infer_unique_slices,
                                         .kernel = run_unique_slices};
constinit const Op ops::find_sorted = {.name = "FindSorted",
                                       .required_inputs = 2,
                                       .max_inputs = 2,
                                       .infer = infer_find_sorted,
                                       .kernel = run_find_sorted};
constinit const Op ops::difference = {.name = "Difference",
                                      .required_inputs = 2,
                                      .max_inputs = 2,
                                      .infer = infer_difference,
                                      .kernel = run_difference};
constinit const Op ops::search_sorted = {.name = "SearchSorted",
                                         .required_inputs = 2,
                                         .max_inputs = 2,
                                         .default_attributes = defaults_of<SearchSortedAttributes>,
                                         .infer = infer_search_sorted,
                                         .kernel = run_on_numbers<SearchSorted>};

void register_search_ops(OpList& list) {
  list.insert(list.end(),
              {&ops::unique, &ops::unique_slices, &ops::find_sorted, &ops::difference, &ops::search_sorted});
}

}  // namespace graphmill
