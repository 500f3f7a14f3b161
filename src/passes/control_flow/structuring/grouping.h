// Groups the nodes under each predicate into If nodes, such that the graph stays free of cycles.
#pragma once

#include <optional>
#include <vector>

namespace graphmill::structuring {

// A node, or a whole loop.
struct Piece {
  // Numbers the predicate, for a piece that belongs in an If.
  std::optional<int> predicate;
  // The positions of the pieces that this one follows.
  std::vector<int> befores;
};

// Groups of positions, each after those that it follows. A group is one piece without a predicate, or pieces
// that share theirs. Connected pieces stay together, unless a path leaves them and comes back, as it does
// from a conditional to its gradient. Pieces on or before a cycle are left out.
std::vector<std::vector<int>> group_pieces(const std::vector<Piece>& pieces);

}  // namespace graphmill::structuring
