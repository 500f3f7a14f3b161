#include "plan/checker.h"

#include <algorithm>

#include "base/error_context.h"

namespace graphmill {
namespace {

constexpr int the_arena = -1;

// Bytes of the arena, or of a buffer with memory of its own.
struct Extent {
  int space;
  size_t begin;
  size_t end;

  bool operator==(const Extent&) const = default;
  bool meets(const Extent& other) const {
    return space == other.space && std::max(begin, other.begin) < std::min(end, other.end);
  }
};

class Replay {
 public:
  Replay(const Program& program, std::span<const Shape> shapes, std::span<const Block> blocks,
         size_t arena_bytes)
      : program_(program),
        shapes_(shapes),
        blocks_(blocks),
        arena_bytes_(arena_bytes),
        reads_left_(program.slots.size()) {
    for (const Port& output : program.outputs) ++reads_left_[output.slot];
    for (const Port& summary : program.summaries) ++reads_left_[summary.slot];
    for (const Step& step : program.steps) count_reads(step, 1);
  }

  void replay(int index) {
    const Step& step = program_.steps[index];
    count_reads(step, -1);
    if (!step.is_view()) {
      check_writes(step, blocks_[program_.buffers.size() + index]);
    } else if (slot_at(step.outputs[0]).buffer != slot_at(step.inputs[0]).buffer) {
      fail(ErrorKind::internal, "is a view, but is not in its input's buffer");
    }
    live_.insert(live_.end(), step.outputs.begin(), step.outputs.end());
    std::erase_if(live_, [&](int slot) { return reads_left_[slot] == 0; });
    for (const int slot : live_) {
      if (std::ranges::count(step.releases, slot_at(slot).buffer) > 0)
        fail(ErrorKind::internal, "frees '{}', which is still needed", slot_at(slot).name);
    }
  }

 private:
  const Slot& slot_at(int slot) const { return program_.slots[slot]; }

  void count_reads(const Step& step, int change) {
    for (const int slot : step.inputs) {
      if (slot != absent) reads_left_[slot] += change;
    }
  }

  Extent extent_of(int slot) const {
    const int buffer = slot_at(slot).buffer;
    // A size that is not known yet is that of the whole buffer.
    const int sized = slot_at(slot).type.is_static() ? slot : program_.buffers[buffer].slot;
    const size_t bytes = element_count(shapes_[sized]) * size_of(slot_at(sized).type.element);
    if (program_.buffers[buffer].storage != Storage::arena) return {buffer, 0, 1};
    return {the_arena, blocks_[buffer].offset, blocks_[buffer].offset + bytes};
  }

  // The one overlap allowed: an output exactly on an input that nobody reads later, as the kernel declared.
  bool may_overwrite(const Step& step, int output, int victim) const {
    if (output == absent || reads_left_[victim] > 0) return false;
    if (extent_of(output) != extent_of(victim) || shapes_[output] != shapes_[victim]) return false;
    for (int index = 0; index < static_cast<int>(step.inputs.size()); ++index) {
      if (step.inputs[index] == victim && (step.tolerated_overlaps & input_bit(index)) == 0) return false;
    }
    return true;
  }

  void check_writes(const Step& step, const Block& scratch) const {
    std::vector<std::pair<int, Extent>> writes = {
        {absent, {the_arena, scratch.offset, scratch.offset + scratch.bytes}}};
    for (const int slot : step.outputs) {
      const Storage storage = program_.buffers[slot_at(slot).buffer].storage;
      if (storage == Storage::feed || storage == Storage::constant)
        fail(ErrorKind::internal, "writes to a feed or a constant");
      const Extent extent = extent_of(slot);
      for (const auto& write : writes) {
        if (extent.meets(write.second))
          fail(ErrorKind::internal, "writes '{}' over its own scratch or output", slot_at(slot).name);
      }
      writes.emplace_back(slot, extent);
    }
    for (const auto& [output, extent] : writes) {
      if (extent.space == the_arena && extent.end > arena_bytes_)
        fail(ErrorKind::internal, "writes beyond the arena");
      for (const int victim : live_) {
        if (extent.meets(extent_of(victim)) && !may_overwrite(step, output, victim)) {
          fail(ErrorKind::internal, "overwrites '{}', which is still needed", slot_at(victim).name);
        }
      }
    }
  }

  const Program& program_;
  std::span<const Shape> shapes_;
  std::span<const Block> blocks_;
  size_t arena_bytes_;
  std::vector<int> reads_left_;
  // Computed, and read by this step or a later one.
  std::vector<int> live_;
};

}  // namespace

void check_plan(const Program& program, std::span<const Shape> shapes, std::span<const Block> blocks,
                size_t arena_bytes) {
  Replay replay(program, shapes, blocks, arena_bytes);
  for (int index = 0; index < static_cast<int>(program.steps.size()); ++index) {
    with_context("unsafe memory plan: " + program.steps[index].description, [&] { replay.replay(index); });
  }
}

}  // namespace graphmill
