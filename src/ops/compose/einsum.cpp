#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "ops/common/type_rules.h"
#include "ops/compose/einsum.h"

namespace graphmill::compose {
namespace {

// One for each axis: a letter, or, for an axis of the ellipsis, its negative position from the ellipsis's
// end.
using Labels = std::vector<int>;

struct Labelled {
  Term value;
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

Shape axes_of(const Labelled& operand, const Labels& labels) {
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

Labelled parse_operand(const std::string& term, Term value) {
  if (!value->type().shape && term.find("...") == std::string::npos) return {value, parse_term(term, 0)};
  Labelled operand{value, parse_term(term, value.rank() - static_cast<int>(parse_term(term, 0).size()))};
  if (std::ssize(operand.labels) != value.rank()) {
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

Labelled sum_all_but(const Labelled& operand, const Labels& kept) {
  const Shape axes = axes_of(operand, outside(operand.labels, kept));
  if (axes.empty()) return operand;
  return {operand.value.reduce(Reduction::sum, axes), among(operand.labels, kept)};
}

Term arrange(const Labelled& operand, const Labels& order) {
  return order == operand.labels ? operand.value : operand.value.transpose(axes_of(operand, order));
}

void append_sizes(const Labelled& operand, const Labels& labels, std::vector<Term>& sizes) {
  for (const int64_t axis : axes_of(operand, labels)) sizes.push_back(operand.value.size(axis));
}

// Two axes with one label become their diagonal, as the last axis.
Labelled take_diagonal(const Labelled& operand, int64_t first, int64_t second) {
  const Term x = operand.value;
  if (x->type().shape)
    require_equal(x->type().dim(second), x->type().dim(first), "the size of a repeated letter");
  Shape order = counting(0, std::ssize(operand.labels));
  order.erase(order.begin() + second);
  order.erase(order.begin() + first);
  Labels labels;
  std::vector<Term> sizes;
  for (const int64_t axis : order) {
    labels.push_back(operand.labels[axis]);
    sizes.push_back(x.size(axis));
  }
  order.insert(order.end(), {first, second});
  labels.push_back(operand.labels[first]);
  const Term area = x.size_over({first, first});
  sizes.push_back(area);
  const Term step = x.size(first) + 1;
  const Term squares = x.transpose(order).reshape(sizes);
  return {squares.slice({0}, area, {-1}, step), labels};
}

Labelled take_diagonals(Labelled operand) {
  for (int64_t axis = 0; axis < std::ssize(operand.labels);) {
    const auto again =
        std::find(operand.labels.begin() + axis + 1, operand.labels.end(), operand.labels[axis]);
    if (again == operand.labels.end()) {
      ++axis;
    } else {
      operand = take_diagonal(operand, axis, again - operand.labels.begin());
    }
  }
  return operand;
}

// As [batch..., rows, columns].
Term as_matrices(const Labelled& operand, const Labels& batch, const Labels& rows, const Labels& columns) {
  const Term arranged = arrange(operand, joined(joined(batch, rows), columns));
  if (rows.size() == 1 && columns.size() == 1) return arranged;
  std::vector<Term> sizes;
  append_sizes(operand, batch, sizes);
  sizes.push_back(operand.value.size_over(axes_of(operand, rows)));
  sizes.push_back(operand.value.size_over(axes_of(operand, columns)));
  return arranged.reshape(sizes);
}

Dim size_of_label(const Labelled& operand, int label) {
  const TensorType& type = operand.value->type();
  return type.shape ? type.dim(axes_of(operand, {label}).front()) : Dim::unknown();
}

// The labels of both operands, less those that one of them broadcasts, which each can sum on its own.
Labels paired_labels(const Labelled& first, const Labelled& second) {
  Labels labels = among(first.labels, second.labels);
  std::erase_if(labels, [&](int label) {
    return (size_of_label(first, label) == 1) != (size_of_label(second, label) == 1);
  });
  return labels;
}

// Broadcasts the operand to the other's sizes on these labels, where its own could be 1.
Labelled stretched(const Labelled& operand, const Labelled& other, const Labels& labels) {
  std::vector<Term> sizes;
  bool may_grow = false;
  for (const int label : operand.labels) {
    const bool is_open =
        std::ranges::count(labels, label) > 0 && !size_of_label(operand, label).is_constant();
    append_sizes(is_open ? other : operand, {label}, sizes);
    may_grow = may_grow || is_open;
  }
  if (!may_grow) return operand;
  return {operand.value.expand(concat(sizes)), operand.labels};
}

// A matrix product checks only the product of the depth's sizes, which vouches for one of them, but not two.
void match_depths(Labelled& left, Labelled& right, const Labels& depth) {
  Labels unsure;
  for (const int label : depth) {
    const Dim size = size_of_label(left, label);
    require_equal(size_of_label(right, label), size, "the size of a summed letter");
    if (!size.is_known() || size != size_of_label(right, label)) unsure.push_back(label);
  }
  if (unsure.size() < 2) return;
  left = stretched(left, right, unsure);
  right = stretched(right, left, unsure);
}

Labelled contract(const Labelled& first, const Labelled& second, const Labels& kept) {
  const Labels needed = joined(kept, paired_labels(first, second));
  Labelled left = sum_all_but(first, needed);
  Labelled right = sum_all_but(second, needed);
  const Labels shared = among(left.labels, right.labels);
  const Labels batch = among(shared, kept);
  const Labels depth = outside(shared, kept);
  match_depths(left, right, depth);
  const Labels rows = outside(left.labels, shared);
  const Labels columns = outside(right.labels, shared);
  Labelled product{matmul(as_matrices(left, batch, rows, depth), as_matrices(right, batch, depth, columns)),
                   joined(joined(batch, rows), columns)};
  if (rows.size() == 1 && columns.size() == 1) return product;
  std::vector<Term> sizes{product.value.composer().vector({})};
  append_sizes(product, batch, sizes);
  append_sizes(left, rows, sizes);
  append_sizes(right, columns, sizes);
  return {product.value.reshape(sizes), product.labels};
}

}  // namespace

Term einsum(Composer& composer, std::string equation, const std::vector<Value*>& inputs) {
  std::erase(equation, ' ');
  const std::vector<std::string> sides = absl::StrSplit(equation, absl::MaxSplits("->", 1));
  const std::vector<std::string> terms = absl::StrSplit(sides.front(), ',');
  if (terms.size() != inputs.size()) {
    fail(ErrorKind::bad_model, "'{}' has {} terms for {} inputs", equation, terms.size(), inputs.size());
  }
  std::vector<Labelled> operands;
  Labels remaining;
  for (size_t index = 0; index < terms.size(); ++index) {
    operands.push_back(parse_operand(terms[index], composer.term(inputs[index])));
    remaining = joined(std::move(remaining), operands.back().labels);
  }
  const Labels wanted = parse_result(sides.size() > 1 ? &sides.back() : nullptr, remaining);

  std::optional<Labelled> result;
  for (const Labelled& operand : operands) {
    remaining.erase(remaining.begin(), remaining.begin() + std::ssize(operand.labels));
    const Labelled next = take_diagonals(operand);
    result = result ? contract(*result, next, joined(wanted, remaining)) : next;
  }
  return arrange(sum_all_but(*result, wanted), wanted);
}

}  // namespace graphmill::compose
