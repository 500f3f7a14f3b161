#include "plan/kept_values.h"

#include <algorithm>

namespace graphmill {
namespace {

// Beyond this, writing copies of a value into the cache is no slower than fetching them from memory.
constexpr size_t max_kept_copies_bytes = size_t{64} * 1024;

bool is_worth_keeping(const Program& program, const Buffer& buffer, size_t bytes) {
  if (!buffer.is_invariant || buffer.storage != Storage::arena) return false;
  return bytes <= max_kept_copies_bytes || !buffer.take_overs.empty() ||
         program.steps[buffer.first_step].op->movement != Movement::repeats;
}

}  // namespace

void keep_invariant_values(const Program& program, size_t spare_bytes, MemoryLayout& layout) {
  if (std::ranges::none_of(program.steps, &Step::is_invariant)) return;
  // By buffer: whether every run has to fill it.
  std::vector<bool> is_repeated(program.buffers.size());
  const auto provide = [&](int slot) {
    const int index = program.slots[slot].buffer;
    const Buffer& buffer = program.buffers[index];
    Block& block = layout.blocks[index];
    if (block.is_kept || is_repeated[index] || buffer.storage == Storage::constant) return;
    block.is_kept = block.bytes <= spare_bytes && is_worth_keeping(program, buffer, block.bytes);
    is_repeated[index] = !block.is_kept;
    if (block.is_kept) spare_bytes -= block.bytes;
  };
  for (const Port& output : program.outputs) provide(output.slot);
  for (const Port& summary : program.summaries) provide(summary.slot);
  for (size_t index = program.steps.size(); index-- > 0;) {
    const Step& step = program.steps[index];
    if (step.is_invariant && std::ranges::none_of(step.outputs, [&](int slot) {
          return is_repeated[program.slots[slot].buffer];
        })) {
      layout.duties[index] = Duty::first_run;
      continue;
    }
    for (const int slot : step.inputs) {
      if (slot != absent) provide(slot);
    }
  }
}

}  // namespace graphmill
