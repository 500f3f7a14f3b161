// Einsum, as transposes, sums and matrix products, taking the operands from left to right.
#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "import/compose/builder.h"
#include "ops/common/type_rules.h"
#include "ops/elementwise/binary.h"
#include "ops/linalg/matmul.h"
#include "ops/reduction/reduction.h"
#include "ops/shape/movement.h"

namespace graphmill::compose {
namespace {

// One for each axis: a letter, or, for an axis of the ellipsis, its negative position from the ellipsis's
// end.
using Labels = std::vector<int>;

struct Operand {
  Value* value;
  Labels labels;
};

Labels joined(Labels first, const Labels& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Labels among(Labels labels, const Labels& others) {
  std::erase_if(labels, [&](int label) { return std::ranges::count(others, label) == 0; });
  return labels;
}

Labels outside(Labels labels, const Labels& others) {
  std::erase_if(labels, [&](int label) { return std::ranges::count(others, label) > 0; });
  return labels;
}

Shape axes_of(const Operand& operand, const Labels& labels) {
  Shape axes;
  for (const int label : labels)
    axes.push_back(std::ranges::find(operand.labels, label) - operand.labels.begin());
  return axes;
}

Labels parse_term(const std::string& term, int ellipsis_rank) {
  Labels labels;
  const size_t ellipsis = term.find("...");
  for (size_t position = 0; position < term.size(); ++position) {
    const auto letter = static_cast<unsigned char>(term[position]);
    if (position == ellipsis) {
      for (int label = -ellipsis_rank; label < 0; ++label) labels.push_back(label);
      position += 2;
    } else if (!absl::ascii_isalpha(letter)) {
      fail(ErrorKind::bad_model, "'{}' is not a valid term of an equation", term);
    } else {
      labels.push_back(letter);
    }
  }
  return labels;
}

Operand parse_operand(const std::string& term, Value* value) {
  if (!value->type().shape && term.find("...") == std::string::npos) return {value, parse_term(term, 0)};
  Operand operand{value, parse_term(term, rank_of(value) - static_cast<int>(parse_term(term, 0).size()))};
  if (std::ssize(operand.labels) != rank_of(value)) {
    fail(ErrorKind::bad_model, "the term '{}' does not suit {}", term, to_string(value->type()));
  }
  return operand;
}

// Without a term of its own, the result has the ellipsis and then the letters that occur once, in order.
Labels parse_result(const std::string* term, const Labels& all) {
  const int ellipsis_rank = -std::ranges::min(joined(all, {0}));
  if (term == nullptr) {
    Labels once = all;
    std::erase_if(once, [&](int label) { return label < 0 || std::ranges::count(all, label) > 1; });
    std::ranges::sort(once);
    return joined(parse_term("...", ellipsis_rank), once);
  }
  Labels result = parse_term(*term, ellipsis_rank);
  if (std::ranges::any_of(result, [&](int label) { return std::ranges::count(result, label) > 1; }))
    fail(ErrorKind::bad_model, "the result '{}' repeats a letter", *term);
  if (!outside(result, all).empty())
    fail(ErrorKind::bad_model, "the result '{}' has a letter that no input has", *term);
  return result;
}

Operand sum_all_but(Builder node, const Operand& operand, const Labels& kept) {
  const Shape axes = axes_of(operand, outside(operand.labels, kept));
  if (axes.empty()) return operand;
  return {node.add(ops::reduce, {operand.value, list(node, axes)}, ReduceAttributes{.keep_dims = false}),
          among(operand.labels, kept)};
}

Value* arrange(Builder node, const Operand& operand, const Labels& order) {
  return order == operand.labels ? operand.value : transpose(node, operand.value, axes_of(operand, order));
}

void append_sizes(Builder node, const Operand& operand, const Labels& labels, std::vector<Value*>& sizes) {
  for (const int64_t axis : axes_of(operand, labels)) sizes.push_back(size_on(node, operand.value, axis));
}

// Two axes with one label become their diagonal, as the last axis.
Operand take_diagonal(Builder node, const Operand& operand, int64_t first, int64_t second) {
  Value* x = operand.value;
  if (x->type().shape)
    require_equal(x->type().dim(second), x->type().dim(first), "the size of a repeated letter");
  Shape order = counting(0, std::ssize(operand.labels));
  order.erase(order.begin() + second);
  order.erase(order.begin() + first);
  Labels labels;
  std::vector<Value*> sizes;
  for (const int64_t axis : order) {
    labels.push_back(operand.labels[axis]);
    sizes.push_back(size_on(node, x, axis));
  }
  order.insert(order.end(), {first, second});
  labels.push_back(operand.labels[first]);
  Value* area = size_over(node, x, {first, first});
  sizes.push_back(area);
  Value* step = node.add(ops::add, {size_on(node, x, first), list(node, {1})});
  Value* squares = reshape(node, transpose(node, x, order), sizes);
  return {node.add(ops::slice, {squares, list(node, {0}), area, list(node, {-1}), step}), labels};
}

Operand take_diagonals(Builder node, Operand operand) {
  for (int64_t axis = 0; axis < std::ssize(operand.labels);) {
    const auto again =
        std::find(operand.labels.begin() + axis + 1, operand.labels.end(), operand.labels[axis]);
    if (again == operand.labels.end()) {
      ++axis;
    } else {
      operand = take_diagonal(node, operand, axis, again - operand.labels.begin());
    }
  }
  return operand;
}

// As [batch..., rows, columns].
Value* as_matrices(Builder node, const Operand& operand, const Labels& batch, const Labels& rows,
                   const Labels& columns) {
  Value* arranged = arrange(node, operand, joined(joined(batch, rows), columns));
  if (rows.size() == 1 && columns.size() == 1) return arranged;
  std::vector<Value*> sizes;
  append_sizes(node, operand, batch, sizes);
  sizes.push_back(size_over(node, operand.value, axes_of(operand, rows)));
  sizes.push_back(size_over(node, operand.value, axes_of(operand, columns)));
  return reshape(node, arranged, sizes);
}

Dim size_of_label(const Operand& operand, int label) {
  const TensorType& type = operand.value->type();
  return type.shape ? type.dim(axes_of(operand, {label}).front()) : Dim::unknown();
}

// The labels of both operands, less those that one of them broadcasts, which each can sum on its own.
Labels paired_labels(const Operand& first, const Operand& second) {
  Labels labels = among(first.labels, second.labels);
  std::erase_if(labels, [&](int label) {
    return (size_of_label(first, label) == 1) != (size_of_label(second, label) == 1);
  });
  return labels;
}

// Broadcasts the operand to the other's sizes on these labels, where its own could be 1.
Operand stretched(Builder node, const Operand& operand, const Operand& other, const Labels& labels) {
  std::vector<Value*> sizes;
  bool may_grow = false;
  for (const int label : operand.labels) {
    const bool is_open =
        std::ranges::count(labels, label) > 0 && !size_of_label(operand, label).is_constant();
    append_sizes(node, is_open ? other : operand, {label}, sizes);
    may_grow = may_grow || is_open;
  }
  if (!may_grow) return operand;
  return {node.add(ops::expand, {operand.value, node.add(ops::concat, std::move(sizes))}), operand.labels};
}

// A matrix product checks only the product of the depth's sizes, which vouches for one of them, but not two.
void match_depths(Builder node, Operand& left, Operand& right, const Labels& depth) {
  Labels unsure;
  for (const int label : depth) {
    const Dim size = size_of_label(left, label);
    require_equal(size_of_label(right, label), size, "the size of a summed letter");
    if (!size.is_known() || size != size_of_label(right, label)) unsure.push_back(label);
  }
  if (unsure.size() < 2) return;
  left = stretched(node, left, right, unsure);
  right = stretched(node, right, left, unsure);
}

Operand contract(Builder node, const Operand& first, const Operand& second, const Labels& kept) {
  const Labels needed = joined(kept, paired_labels(first, second));
  Operand left = sum_all_but(node, first, needed);
  Operand right = sum_all_but(node, second, needed);
  const Labels shared = among(left.labels, right.labels);
  const Labels batch = among(shared, kept);
  const Labels depth = outside(shared, kept);
  match_depths(node, left, right, depth);
  const Labels rows = outside(left.labels, shared);
  const Labels columns = outside(right.labels, shared);
  Operand product{node.add(ops::mat_mul, {as_matrices(node, left, batch, rows, depth),
                                          as_matrices(node, right, batch, depth, columns)}),
                  joined(joined(batch, rows), columns)};
  if (rows.size() == 1 && columns.size() == 1) return product;
  std::vector<Value*> sizes{list(node, {})};
  append_sizes(node, product, batch, sizes);
  append_sizes(node, left, rows, sizes);
  append_sizes(node, right, columns, sizes);
  return {reshape(node, product.value, sizes), product.labels};
}

}  // namespace

Value* einsum(Builder node, std::string equation, const std::vector<Value*>& inputs) {
  std::erase(equation, ' ');
  const std::vector<std::string> sides = absl::StrSplit(equation, absl::MaxSplits("->", 1));
  const std::vector<std::string> terms = absl::StrSplit(sides.front(), ',');
  if (terms.size() != inputs.size()) {
    fail(ErrorKind::bad_model, "'{}' has {} terms for {} inputs", equation, terms.size(), inputs.size());
  }
  std::vector<Operand> operands;
  Labels remaining;
  for (size_t index = 0; index < terms.size(); ++index) {
    operands.push_back(parse_operand(terms[index], inputs[index]));
    remaining = joined(std::move(remaining), operands.back().labels);
  }
  const Labels wanted = parse_result(sides.size() > 1 ? &sides.back() : nullptr, remaining);

  std::optional<Operand> result;
  for (const Operand& operand : operands) {
    remaining.erase(remaining.begin(), remaining.begin() + std::ssize(operand.labels));
    const Operand next = take_diagonals(node, operand);
    result = result ? contract(node, *result, next, joined(wanted, remaining)) : next;
  }
  return arrange(node, sum_all_but(node, *result, wanted), wanted);
}

}  // namespace graphmill::compose
