// Pools one axis at a time. Workers take a few planes through all the passes, while those are in the cache.
// Where planes are few, they share each pass instead.
#include "engines/vector/loop_nest.h"
#include "engines/vector/pooling/pool_offers.h"
#include "engines/vector/pooling/separable_loops.h"
#include "engines/vector/simple_offer.h"

namespace graphmill::vector {
namespace {

// The passes over one plane, and where their scratch lies.
struct PoolPlan {
  PoolPlan(const KernelContext& context, PoolKind kind)
      : bytes(static_cast<int64_t>(size_of(context.output().type))) {
    const auto& attributes = context.attributes<PoolAttributes>();
    const PoolGeometry geometry(context, context.output());
    const auto count = static_cast<int>(geometry.axes.size());
    planes = geometry.planes;
    Shape sizes;
    for (const PoolAxis& axis : geometry.axes) sizes.push_back(axis.input_size);
    sizes.push_back(geometry.channels);
    input_plane = element_count(sizes);
    // Padding is copied, and so must not dwarf the data.
    is_usual = input_plane > 0 && std::ranges::all_of(geometry.axes, [](const PoolAxis& axis) {
                 return axis.padded_size() <= (4 * axis.input_size) + 64;
               });
    if (!is_usual) return;
    for (int step = 0; step < count; ++step) {
      // The last axis is the slowest to pool, so an average leaves it until the others have shrunk. A maximum
      // cannot, since of 0 and -0 the first wins.
      const int axis = kind == PoolKind::average ? step : count - 1 - step;
      const AxisSplit split(sizes, axis, axis + 1);
      const PoolAxis& along = geometry.axes[axis];
      passes.push_back(
          {.outer = split.outer,
           .inner = split.inner,
           .axis = along,
           .end_position = along.output_size,
           .count_padding = attributes.count_padding,
           .start = kind == PoolKind::average ? 0 : least_maximum(attributes, context.output().type)});
      sizes[axis] = along.output_size;
      output_plane = element_count(sizes);
      if (step + 1 < count) between = std::max(between, output_plane);
      if (split.inner == 1) row_bytes = std::max(row_bytes, pool_scratch_bytes(along, bytes));
      plane_cost += output_plane * (1 + std::min(along.taps, along.input_size));
    }
    constexpr int64_t block_bytes = 16384;
    shares_passes = planes < int64_t{2} * context.workers->count();
    block = shares_passes ? 1 : std::clamp<int64_t>(block_bytes / bytes / input_plane, 1, planes);
    buffer_bytes = align_up(block * between * bytes);
    buffers_bytes = buffer_bytes * std::min(2, count - 1);
  }

  int64_t bytes;
  bool is_usual = false;
  bool shares_passes = false;
  absl::InlinedVector<PoolPass, 3> passes;
  int64_t planes = 0;
  // The planes that go through the passes together.
  int64_t block = 1;
  int64_t plane_cost = 0;
  // The elements of a plane.
  int64_t input_plane = 0;
  int64_t output_plane = 0;
  int64_t between = 0;
  // The scratch has the rows of each slot, and then buffers for each slot, or one set for all.
  size_t row_bytes = 0;
  size_t buffer_bytes = 0;
  size_t buffers_bytes = 0;
};

class SeparablePoolKernel final : public Kernel {
 public:
  SeparablePoolKernel(const Op* op, PoolKind kind, PoolLoop loop) : op_(op), kind_(kind), loop_(loop) {}

  size_t scratch_bytes(const KernelContext& context) const override {
    const PoolPlan plan(context, kind_);
    const int slots = context.workers->count();
    return (slots * plan.row_bytes) + ((plan.shares_passes ? 1 : slots) * plan.buffers_bytes);
  }

  void run(KernelContext& context) const override {
    const PoolPlan plan(context, kind_);
    if (!plan.is_usual) return op_->kernel(context);
    const auto pool_planes = [&](int64_t begin, int64_t end, int slot) {
      for (int64_t plane = begin; plane < end; plane += plan.block)
        pool_block(context, plan, plane, std::min(plan.block, end - plane), slot);
    };
    if (plan.shares_passes) return pool_planes(0, plan.planes, 0);
    for_each_range_in_slots(*context.workers, plan.planes, plan.plane_cost, pool_planes);
  }

 private:
  void pool_block(KernelContext& context, const PoolPlan& plan, int64_t first, int64_t planes,
                  int slot) const {
    std::byte* buffers =
        context.scratch + (context.workers->count() * plan.row_bytes) + (slot * plan.buffers_bytes);
    const void* source = context.input(0).as<std::byte>() + (first * plan.input_plane * plan.bytes);
    for (size_t step = 0; step < plan.passes.size(); ++step) {
      PoolPass pass = plan.passes[step];
      pass.outer *= planes;
      pass.source = source;
      pass.target = step + 1 < plan.passes.size()
                        ? buffers + (step % 2 * plan.buffer_bytes)
                        : context.output().as<std::byte>() + (first * plan.output_plane * plan.bytes);
      pass.scratch = context.scratch + (slot * plan.row_bytes);
      if (plan.shares_passes) {
        share(*context.workers, plan, pass);
      } else {
        loop_(pass);
      }
      source = pass.target;
    }
  }

  void share(Workers& workers, const PoolPlan& plan, const PoolPass& pass) const {
    const int64_t positions = pass.axis.output_size;
    const bool by_position = pass.inner > 1 && positions > pass.outer;
    const int64_t cost = (by_position ? pass.outer : positions) * pass.inner * (1 + pass.axis.taps);
    for_each_range_in_slots(
        workers, by_position ? positions : pass.outer, cost, [&](int64_t begin, int64_t end, int slot) {
          PoolPass part = pass;
          part.scratch += slot * plan.row_bytes;
          if (by_position) {
            part.first_position = begin;
            part.end_position = end;
          } else {
            const int64_t skipped = begin * pass.inner * plan.bytes;
            part.source = static_cast<const std::byte*>(pass.source) + (skipped * pass.axis.input_size);
            part.target = static_cast<std::byte*>(pass.target) + (skipped * positions);
            part.outer = end - begin;
          }
          loop_(part);
        });
  }

  const Op* op_;
  PoolKind kind_;
  PoolLoop loop_;
};

}  // namespace

void offer_separable_pool(const Node& node, PoolKind kind, std::vector<Offer>& offers) {
  if (const PoolLoop loop = pool_loop_for(kind, node.output().type().element))
    offers.push_back(simple_offer<SeparablePoolKernel>("pooling", 0, &node.op(), kind, loop));
}

}  // namespace graphmill::vector
