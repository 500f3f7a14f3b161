// Takes apart the arithmetic that builds an attention mask. A causal or windowed mask depends on its row only
// through a few conditions "key >= border[row]". With a constant axis {false, true} in place of each
// condition, the model's own elementwise ops give the mask's one row for every case.
#pragma once

#include "ops/compose/rewrite_composer.h"

namespace graphmill {

class MaskCases {
 public:
  MaskCases(Rewriter& rewriter, Dim key_count) : composer_(rewriter), key_count_(std::move(key_count)) {}

  // For a mask that broadcasts to [batch, heads, rows, keys]: its cases, as Attention takes them. Null if it
  // depends on its row in another way.
  Value* cases_of(Value& mask);
  Value* widened(Value& cases, const Dim& width) { return composer_.term(&cases).expand(size_term(width)); }
  const std::vector<Value*>& borders() const { return borders_; }

 private:
  using Term = compose::Term;

  // Where a value's elements end up in the mask.
  struct Placement {
    // For each of its axes, one of the mask's four, or -1 for an axis of size 1.
    std::vector<int> axes;
    // Where a slice cuts the mask's axes short.
    std::array<std::optional<Dim>, 4> limits;

    bool operator==(const Placement&) const = default;
    bool varies_along(const Value& value, int axis) const;
    Dim limited(const Dim& size, int axis) const;
    Placement of_operand(const Value& operand) const;
    // That of the first input of a node that only moves elements.
    std::optional<Placement> before(const Node& node) const;
  };

  // Integers of the form slope * key + offset[row], for keys below `count`.
  struct Line {
    int64_t slope = 0;
    Term offset;
    Dim count;
  };

  struct Visit {
    const Value* value;
    Placement placement;
    Term cases;
  };

  static bool holds_own_index(const Value& value, const Placement& placement, int axis, const Dim& size);
  static bool overwrites_all(const Node& node);

  Term visit(Value& value, const Placement& placement);
  Term take_apart(Value& value, const Placement& placement);
  Term triangle(const Node& node, const Placement& placement);
  Term comparison(const Node& node, const Placement& placement);
  std::optional<Line> line_of(Value& value, const Placement& placement);
  Term placed(Value& value, const Placement& placement);
  Term size_term(const Dim& size);
  Term condition(Term border, const Dim& count);

  compose::RewriteComposer composer_;
  Dim key_count_;
  std::vector<Value*> borders_;
  std::vector<Visit> visits_;
  int steps_left_ = 200;
};

}  // namespace graphmill
