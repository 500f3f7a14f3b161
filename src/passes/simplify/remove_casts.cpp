// Removes a Cast to the type that a value has, and one that loses nothing on the way to another Cast.
#include "ops/elementwise/unary.h"
#include "passes/common/matching.h"
#include "passes/pass.h"

namespace graphmill {
namespace {

bool is_detour(ElementType first, ElementType middle, ElementType last) {
  if (!converts_exactly(first, middle)) return false;
  // Beyond an integer type's range, a float saturates where an integer wraps.
  const bool changes_overflow = is_integer(first) && is_float(middle) && is_integer(last);
  return !changes_overflow || converts_exactly(first, last);
}

bool remove_cast(Node& cast, Rewriter& rewriter) {
  if (!cast.is(ops::cast)) return false;
  Value& input = cast.input(0);
  const ElementType to = cast.attributes<CastAttributes>().to;
  if (input.type().element == to) {
    rewriter.replace(cast, input);
    return true;
  }
  const Node* earlier = producer_if(input, ops::cast);
  if (earlier == nullptr || earlier->has_control_edges()) return false;
  Value& source = earlier->input(0);
  if (!is_detour(source.type().element, input.type().element, to)) return false;
  rewriter.replace(cast, rewriter.add(ops::cast, {&source}, cast.fields()));
  return true;
}

}  // namespace

const Pass passes::remove_casts = {.name = "remove-casts", .rewrite = remove_cast};

}  // namespace graphmill
