// How the axes of a node's inputs map to those of its outputs, as its op's record tells.
#pragma once

#include "ir/graph.h"

namespace graphmill {

// What becomes of one axis of an input in one output. The default claims nothing, and so is always true.
struct AxisLink {
  enum class Kind : std::uint8_t {
    unknown,
    kept,    // Position p of the output's axis reads only position p, or the only one where it broadcasts.
    cut,     // Position p reads only position start + p.
    moved,   // Elements go to other positions, but are not combined.
    summed,  // The output adds up terms, of which each reads one position.
    mixed,   // An output element depends on several positions, as in a softmax or a window.
  };

  Kind kind = Kind::unknown;
  // The output's axis. Unset where there is none, and then a cut keeps one position.
  std::optional<int> to;
  Dim start = 0;

  static AxisLink kept(int to) { return {.kind = Kind::kept, .to = to}; }
};

// What an axis rule is asked about. The input's rank is known.
struct InputAxis {
  const Node& node;
  int input = 0;
  int axis = 0;
  int output = 0;

  const TensorType& type() const { return node.input(input).type(); }
  const TensorType& output_type() const { return node.output(output).type(); }
  int rank() const { return type().rank(); }
  // A negative axis counts from the end.
  bool is(int64_t other) const { return other == axis || other + rank() == axis; }
};

// Unknown where the op has no rule, or the input is absent or of unknown rank.
AxisLink link_of(const InputAxis& from);

// How a node runs on transposed inputs. Op::relayout gets it filled in for a node that needs no change.
struct Relayout {
  // Entry i is where axis i of the inputs now lies.
  Shape places;
  // The same for the outputs.
  Shape output_places;
  Attributes attributes;
  // This many inputs, from the first on, are transposed.
  int tensors = 1;
  // The input that lists axes, and its new elements.
  std::optional<int> axes_input;
  Shape axes;
  // Whether the op itself gains from the new order. Others only carry it along.
  bool gains = false;

  int rank() const { return static_cast<int>(places.size()); }
  int64_t place_of(int64_t axis) const { return places.at(axis < 0 ? axis + rank() : axis); }
  Shape places_of(Shape listed) const;
  // Whether axis 1 has gone to the end, and the others keep their order.
  bool is_channels_last() const;
};

// The places that take [batch, channels, spatial...] to [batch, spatial..., channels].
Shape channels_last_places(int rank);

}  // namespace graphmill
