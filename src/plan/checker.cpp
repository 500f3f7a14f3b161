#include "plan/checker.h"

#include <algorithm>
#include <map>

#include "base/error_context.h"
#include "ops/state/variables.h"

namespace graphmill {
namespace {

constexpr int the_arena = -1;

// Bytes of the arena, of a buffer with memory of its own, or of a variable, whose spaces count down from the
// arena's.
struct Extent {
  int space;
  size_t begin;
  size_t end;

  bool operator==(const Extent&) const = default;
  bool meets(const Extent& other) const {
    return space == other.space && std::max(begin, other.begin) < std::min(end, other.end);
  }
};

// Finds steps that may run at the same time, though one writes what the other touches.
class RaceFinder {
 public:
  explicit RaceFinder(const Program& program) : program_(program), latest_(program.streams.size(), absent) {}

  void begin_step(int index) {
    const Step& step = program_.steps[index];
    std::vector<int> ended(latest_.size(), absent);
    std::vector<int> predecessors = step.waits;
    if (latest_[step.stream] != absent) predecessors.push_back(latest_[step.stream]);
    for (const int before : predecessors) {
      if (before >= index) fail(ErrorKind::internal, "waits for a later step");
      for (size_t stream = 0; stream < ended.size(); ++stream)
        ended[stream] = std::max(ended[stream], ended_[before][stream]);
    }
    ended[step.stream] = latest_[step.stream] = index;
    ended_.push_back(std::move(ended));
  }

  void require_after(int earlier) const {
    if (ended_.back()[program_.steps[earlier].stream] < earlier)
      fail(ErrorKind::internal, "races with {}", program_.steps[earlier].description);
  }

  void touch(const Extent& extent, bool writes) {
    if (latest_.size() == 1) return;
    std::vector<Access>& accesses = accesses_[extent.space];
    for (const Access& access : accesses) {
      if ((writes || access.writes) && extent.meets(access.extent)) require_after(access.step);
    }
    accesses.push_back({static_cast<int>(ended_.size()) - 1, extent, writes});
  }

 private:
  struct Access {
    int step;
    Extent extent;
    bool writes;
  };

  const Program& program_;
  // By stream.
  std::vector<int> latest_;
  // For each step so far and each stream, the last step that is sure to have ended with it.
  std::vector<std::vector<int>> ended_;
  // By space.
  std::map<int, std::vector<Access>> accesses_;
};

class Replay {
 public:
  Replay(const Program& program, std::span<const Shape> shapes, std::span<const Block> blocks,
         size_t arena_bytes)
      : program_(program),
        shapes_(shapes),
        blocks_(blocks),
        arena_bytes_(arena_bytes),
        reads_left_(program.slots.size()),
        producers_(program.slots.size(), absent),
        races_(program) {
    for (const Port& output : program.outputs) ++reads_left_[output.slot];
    for (const Port& summary : program.summaries) ++reads_left_[summary.slot];
    for (const Step& step : program.steps) count_reads(step, 1);
  }

  void replay(int index) {
    const Step& step = program_.steps[index];
    count_reads(step, -1);
    races_.begin_step(index);
    check_reads(step);
    if (step.is_view()) {
      if (slot_at(step.outputs[0]).buffer != slot_at(step.inputs[0]).buffer)
        fail(ErrorKind::internal, "is a view, but is not in its input's buffer");
    } else if (const Buffer& buffer = buffer_of(step.outputs[0]);
               buffer.storage != Storage::variable || buffer.first_step != index) {
      check_writes(step, blocks_[program_.buffers.size() + index]);
    }
    for (const std::string& name : step.updated_variables) check_update(step, name);
    if (step.assigned_variable) check_update(step, *step.assigned_variable);
    for (const int buffer : step.releases) races_.touch({buffer, 0, 1}, true);
    for (const int slot : step.outputs) producers_[slot] = index;
    live_.insert(live_.end(), step.outputs.begin(), step.outputs.end());
    std::erase_if(live_, [&](int slot) { return reads_left_[slot] == 0; });
    for (const int slot : live_) {
      if (std::ranges::count(step.releases, slot_at(slot).buffer) > 0)
        fail(ErrorKind::internal, "frees '{}', which is still needed", slot_at(slot).name);
    }
  }

 private:
  const Slot& slot_at(int slot) const { return program_.slots[slot]; }

  const Buffer& buffer_of(int slot) const { return program_.buffers[slot_at(slot).buffer]; }

  Extent extent_of_variable(const std::string& name) {
    const int space = the_arena - 1 - static_cast<int>(variable_spaces_.size());
    return {variable_spaces_.emplace(name, space).first->second, 0, 1};
  }

  void count_reads(const Step& step, int change) {
    for (const int slot : step.inputs) {
      if (slot != absent) reads_left_[slot] += change;
    }
  }

  Extent extent_of(int slot) {
    if (buffer_of(slot).storage == Storage::variable)
      return extent_of_variable(
          program_.steps[buffer_of(slot).first_step].attributes.as<VariableAttributes>().name);
    const int buffer = slot_at(slot).buffer;
    // A size that is not known yet is that of the whole buffer.
    const int sized = slot_at(slot).type.is_static() ? slot : program_.buffers[buffer].slot;
    const size_t bytes = element_count(shapes_[sized]) * size_of(slot_at(sized).type.element);
    if (program_.buffers[buffer].storage != Storage::arena) return {buffer, 0, 1};
    return {the_arena, blocks_[buffer].offset, blocks_[buffer].offset + bytes};
  }

  // The one overlap allowed: an output exactly on an input that nobody reads later, as the kernel declared.
  bool may_overwrite(const Step& step, int output, int victim) {
    return output != absent && extent_of(output) == extent_of(victim) && tolerates(step, output, victim);
  }

  bool tolerates(const Step& step, int output, int victim) const {
    if (reads_left_[victim] > 0 || shapes_[output] != shapes_[victim]) return false;
    for (int index = 0; index < static_cast<int>(step.inputs.size()); ++index) {
      if (step.inputs[index] == victim && (step.tolerated_overlaps & input_bit(index)) == 0) return false;
    }
    return true;
  }

  void check_reads(const Step& step) {
    for (const int slot : step.inputs) {
      if (slot == absent || producers_[slot] == absent) continue;
      races_.require_after(producers_[slot]);
      races_.touch(extent_of(slot), false);
    }
    if (step.attributes.type() == typeid(VariableAttributes))
      races_.touch(extent_of_variable(step.attributes.as<VariableAttributes>().name), false);
  }

  void check_update(const Step& step, const std::string& name) {
    const Extent variable = extent_of_variable(name);
    races_.touch(variable, true);
    for (const int victim : live_) {
      if (extent_of(victim) != variable) continue;
      const bool is_harmless = step.assigned_variable
                                   ? tolerates(step, step.outputs[0], victim)
                                   : step.op == &ops::assign_variable && reads_left_[victim] == 0;
      if (!is_harmless)
        fail(ErrorKind::internal, "changes the variable under '{}', which is still needed",
             slot_at(victim).name);
    }
  }

  void check_writes(const Step& step, const Block& scratch) {
    std::vector<std::pair<int, Extent>> writes = {
        {absent, {the_arena, scratch.offset, scratch.offset + scratch.bytes}}};
    for (const int slot : step.outputs) {
      const Storage storage = program_.buffers[slot_at(slot).buffer].storage;
      if (storage == Storage::feed || storage == Storage::constant)
        fail(ErrorKind::internal, "writes to a feed or a constant");
      if (storage == Storage::variable)
        fail(ErrorKind::internal, "writes to a variable that it was only to read");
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
      races_.touch(extent, true);
    }
  }

  const Program& program_;
  std::span<const Shape> shapes_;
  std::span<const Block> blocks_;
  size_t arena_bytes_;
  std::vector<int> reads_left_;
  // Computed, and read by this step or a later one.
  std::vector<int> live_;
  // By slot.
  std::vector<int> producers_;
  std::map<std::string_view, int> variable_spaces_;
  RaceFinder races_;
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
