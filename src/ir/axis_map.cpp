#include "ir/axis_map.h"

#include <algorithm>
#include <numeric>

namespace graphmill {

AxisLink link_of(const InputAxis& from) {
  const Node& node = from.node;
  if (node.op().axes == nullptr || !node.has_input(from.input) || !from.type().shape) return {};
  return node.op().axes(from);
}

Shape Relayout::places_of(Shape listed) const {
  for (int64_t& axis : listed) axis = place_of(axis);
  return listed;
}

bool Relayout::is_channels_last() const {
  return rank() > 2 && places == channels_last_places(rank());
}

Shape channels_last_places(int rank) {
  Shape places(rank);
  std::iota(places.begin(), places.end(), 0);
  std::rotate(places.begin() + 1, places.end() - 1, places.end());
  return places;
}

}  // namespace graphmill
