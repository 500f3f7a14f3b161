// Union-find over the numbers below a limit.
#pragma once

#include <numeric>
#include <vector>

namespace graphmill::structuring {

class DisjointSets {
 public:
  explicit DisjointSets(size_t limit) : leaders_(limit) { std::iota(leaders_.begin(), leaders_.end(), 0); }

  // The member that stands for the whole set.
  int leader_of(int member) {
    while (leaders_[member] != member) {
      leaders_[member] = leaders_[leaders_[member]];
      member = leaders_[member];
    }
    return member;
  }
  // The leader of `other` leads both.
  void join(int member, int other) { leaders_[leader_of(member)] = leader_of(other); }

 private:
  std::vector<int> leaders_;
};

}  // namespace graphmill::structuring
