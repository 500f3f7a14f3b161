#include "passes/control_flow/structuring/grouping.h"

#include <algorithm>
#include <map>
#include <utility>

#include "passes/control_flow/structuring/disjoint_sets.h"

namespace graphmill::structuring {
namespace {

// For each piece, one that stands for all those of its predicate that it is connected to.
std::vector<int> find_clusters(const std::vector<Piece>& pieces) {
  DisjointSets clusters(pieces.size());
  for (int piece = 0; piece < std::ssize(pieces); ++piece) {
    if (!pieces[piece].predicate) continue;
    for (const int before : pieces[piece].befores) {
      if (pieces[before].predicate == pieces[piece].predicate) clusters.join(piece, before);
    }
  }
  std::vector<int> leaders(pieces.size());
  for (int piece = 0; piece < std::ssize(pieces); ++piece) leaders[piece] = clusters.leader_of(piece);
  return leaders;
}

// Works from the last piece to the first, so that a cluster that must be split keeps each piece as close as
// can be to what reads it.
class Grouper {
 public:
  explicit Grouper(const std::vector<Piece>& pieces)
      : pieces_(pieces),
        leaders_(find_clusters(pieces)),
        followers_(pieces.size()),
        clusters_(pieces.size()) {
    for (int piece = 0; piece < std::ssize(pieces); ++piece) {
      for (const int before : pieces[piece].befores) {
        ++followers_[before];
        if (leaders_[before] != leaders_[piece]) ++clusters_[leaders_[before]].outside_followers;
      }
    }
    for (int piece = 0; piece < std::ssize(pieces); ++piece) {
      if (followers_[piece] == 0) release_piece(piece);
      if (leaders_[piece] == piece && clusters_[piece].outside_followers == 0) release_cluster(piece);
    }
  }

  std::vector<std::vector<int>> run() {
    std::vector<std::vector<int>> groups;
    for (std::vector<int> leaders = choose(); !leaders.empty(); leaders = choose()) {
      std::vector<int> group;
      for (const int leader : leaders) take(leader, group);
      if (!group.empty()) groups.push_back(std::move(group));
    }
    std::ranges::reverse(groups);
    return groups;
  }

 private:
  struct Cluster {
    // Edges to pieces of other clusters that are in no group yet.
    int outside_followers = 0;
    // Its pieces whose followers are all in groups.
    std::vector<int> ready;
  };

  static int pop(std::vector<int>& stack) {
    const int last = stack.back();
    stack.pop_back();
    return last;
  }

  void release_piece(int piece) {
    clusters_[leaders_[piece]].ready.push_back(piece);
    partly_ready_.push_back(leaders_[piece]);
  }

  void release_cluster(int leader) {
    const std::optional<int>& predicate = pieces_[leader].predicate;
    (predicate ? wholly_ready_[*predicate] : plain_ready_).push_back(leader);
  }

  std::vector<int> choose() {
    if (!plain_ready_.empty()) return {pop(plain_ready_)};
    if (!wholly_ready_.empty()) return std::move(wholly_ready_.extract(wholly_ready_.begin()).mapped());
    if (!partly_ready_.empty()) return {pop(partly_ready_)};
    return {};
  }

  void take(int leader, std::vector<int>& group) {
    while (!clusters_[leader].ready.empty()) {
      const int piece = pop(clusters_[leader].ready);
      group.push_back(piece);
      for (const int before : pieces_[piece].befores) {
        const int other = leaders_[before];
        if (--followers_[before] == 0) release_piece(before);
        if (other != leader && --clusters_[other].outside_followers == 0) release_cluster(other);
      }
    }
  }

  const std::vector<Piece>& pieces_;
  std::vector<int> leaders_;
  // For each piece, the edges to pieces that are in no group yet.
  std::vector<int> followers_;
  // By leader.
  std::vector<Cluster> clusters_;
  std::vector<int> plain_ready_;
  // By predicate.
  std::map<int, std::vector<int>> wholly_ready_;
  std::vector<int> partly_ready_;
};

}  // namespace

std::vector<std::vector<int>> group_pieces(const std::vector<Piece>& pieces) {
  return Grouper(pieces).run();
}

}  // namespace graphmill::structuring
