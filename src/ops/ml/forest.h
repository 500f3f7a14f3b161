// Ensembles of decision trees. Importers reduce every kind of test to one: whether a feature is at most a
// threshold.
#pragma once

#include "ir/op.h"

namespace graphmill {

enum class VoteFold : std::uint8_t { sum, min, max };

struct ForestAttributes {
  int64_t targets = 1;
  // A target without votes is 0.
  VoteFold fold = VoteFold::sum;
  void visit(AttributeVisitor& visitor) {
    visitor.field("targets", targets);
    visitor.choice("fold", fold, {"sum", "min", "max"});
  }
};

// A root or a child is a branch, or, if negative, the complement of a leaf's first vote. A child comes after
// its parent, so every walk ends.
struct ForestBranch {
  int32_t feature;
  int32_t nan_is_low;
  int32_t low;
  int32_t high;
};

struct ForestVote {
  // -1 for a vote that counts for nothing.
  int32_t target;
  int32_t ends_leaf;
};

// The tables of a Forest, whose shapes its type rule has accepted.
struct ForestTables {
  // Fails unless every walk stays inside the tables.
  ForestTables(const TensorView& root_list, const TensorView& branch_list, const TensorView& vote_list,
               int64_t targets);

  std::span<const int32_t> roots;
  std::span<const ForestBranch> branches;
  std::span<const ForestVote> votes;
  // How many features a row needs.
  int64_t features = 1;
};

void require_features(const TensorView& x, int64_t features);

// Folds start from this.
inline double empty_fold(VoteFold fold) {
  return fold == VoteFold::sum ? 0 : std::numeric_limits<double>::quiet_NaN();
}
double fold_vote(VoteFold fold, double total, double weight);
double finish_fold(VoteFold fold, double total);

namespace ops {
extern const Op forest;
}  // namespace ops

void register_forest_ops(OpList& list);

}  // namespace graphmill
