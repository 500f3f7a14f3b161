// The ops on the bits of elements.
#include "import/onnx/converters.h"
#include "import/onnx/data_types.h"
#include "ops/elementwise/special_functions.h"
#include "ops/elementwise/unary.h"

namespace graphmill::onnx {
namespace {

// A shift by the whole width leaves nothing, where our ops would clamp it.
Term bit_shift(NodeContext& node) {
  const Term x = node.input(0);
  const Term distance = node.input(1);
  const bool leftwards = node.choice<bool>("direction", {{"LEFT", true}, {"RIGHT", false}});
  const Term shifted = node.add(leftwards ? ops::shift_left : ops::shift_right, {x, distance});
  const Term width = distance.scalar(8.0 * size_of(x.element()));
  return where(distance < width, shifted, 0);
}

Term bit_cast(NodeContext& node) {
  const Term x = node.input(0);
  // A narrow type's holder has other bits, so these refuse it.
  const ElementType from = element_type_of(node.data_type(x));
  const ElementType to = element_type_of(node.integer("to"));
  if (size_of(to) != size_of(from))
    fail(ErrorKind::bad_model, "{} and {} differ in width", name_of(from), name_of(to));
  const bool has_booleans = to == ElementType::boolean || from == ElementType::boolean;
  return node.add(has_booleans ? ops::cast : ops::bitcast, {x}, CastAttributes{to});
}

}  // namespace

ConverterTable bit_converters() {
  return {
      {"BitCast", bit_cast},
      {"BitShift", bit_shift},
      {"BitwiseAnd", direct<ops::bit_and>},
      {"BitwiseNot", of_input<invert_bits>},
      {"BitwiseOr", direct<ops::bit_or>},
      {"BitwiseXor", direct<ops::bit_xor>},
  };
}

}  // namespace graphmill::onnx
