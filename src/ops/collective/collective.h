// Ops that work across the ranks of an MPI job. Every rank must run the same ones in the same order, and they
// fail on all ranks where that is not so.
#pragma once

#include "ir/op.h"

namespace graphmill {

enum class RankReduction : std::uint8_t { sum, mean, min, max, product };

struct RankReduceAttributes {
  RankReduction reduction = RankReduction::sum;
  void visit(AttributeVisitor& visitor) {
    visitor.choice("reduction", reduction, {"sum", "mean", "min", "max", "product"});
  }
};

struct BroadcastAttributes {
  int64_t root = 0;
  void visit(AttributeVisitor& visitor) { visitor.field("root", root); }
};

// Gives the kernel's output that shape if the type rule has not, and the elements.
void give_output(KernelContext& context, int index, const TensorView& value);

namespace ops {
extern const Op all_reduce;
extern const Op all_gather;
extern const Op broadcast;
extern const Op reduce_scatter;
extern const Op own_rank;  // Rank
extern const Op rank_count;
}  // namespace ops

// Whether the op talks to other ranks, and so belongs on the collective engine.
bool is_collective(const Op& op);

void register_collective_ops(OpList& list);

}  // namespace graphmill
