// A host and the buffers in it are a family. Those of its members that overlap hold the same elements there,
// until one of them is taken over in place. So that is what two families are searched for before they join.
#include "plan/nesting.h"

#include <algorithm>
#include <map>

#include "plan/parts.h"

namespace graphmill {
namespace {

// Keeps the number of pairs to compare linear. Further parts are copied.
constexpr size_t max_family_size = 128;

bool is_taken_over_during(const Buffer& buffer, const Buffer& other) {
  return std::ranges::any_of(buffer.take_overs,
                             [&](int step) { return other.first_step < step && step <= other.last_step; });
}

class Families {
 public:
  Families(const Program& program, std::span<const TensorView> values, std::vector<int64_t> live,
           size_t spare_bytes, std::vector<Block>& blocks)
      : program_(program),
        values_(values),
        blocks_(blocks),
        live_(std::move(live)),
        live_limit_(std::ranges::max(live_) + static_cast<int64_t>(spare_bytes)) {}

  // Says whether the part now lies in the whole.
  bool nest(const Part& part, int whole, int stream) {
    const int inner = program_.slots[part.slot].buffer;
    const int outer = program_.slots[whole].buffer;
    const int host = blocks_[outer].host.value_or(outer);
    if (!can_move(inner, part, stream) || !can_host(host, values_[whole].type, stream)) return false;
    const size_t element_bytes = size_of(values_[whole].type);
    const size_t offset = blocks_[outer].offset + (part.offset * element_bytes);
    std::vector<int>& guests = family_of(inner);
    std::vector<int>& members = family_of(host);
    if (guests.size() + members.size() > max_family_size || !can_join(guests, offset, members) ||
        !lengthen_life(host, inner))
      return false;
    for (const int guest : guests) {
      blocks_[guest].host = host;
      blocks_[guest].offset += offset;
      members.push_back(guest);
    }
    blocks_[inner].row_stride = part.row_stride;
    return true;
  }

 private:
  bool can_move(int index, const Part& part, int stream) const {
    const Buffer& buffer = program_.buffers[index];
    const Block& block = blocks_[index];
    if (buffer.storage != Storage::arena || block.host || block.is_kept || block.stream != stream)
      return false;
    if (part.row_stride != 0 && !(buffer.takes_row_stride && buffer.slot == part.slot)) return false;
    // A view may have narrower elements than the value that it shows, and so a weaker alignment.
    return values_[buffer.slot].type == values_[part.slot].type;
  }

  // Lives are counted in the steps of one stream. What is never written has none to count.
  bool can_host(int index, ElementType type, int stream) const {
    const Buffer& buffer = program_.buffers[index];
    if (buffer.storage == Storage::pool || buffer.storage == Storage::variable) return false;
    return values_[buffer.slot].type == type && (is_read_only(index) || blocks_[index].stream == stream);
  }

  bool is_read_only(int index) const {
    const Storage storage = program_.buffers[index].storage;
    return storage == Storage::feed || storage == Storage::constant || blocks_[index].is_kept;
  }

  // The host comes first.
  std::vector<int>& family_of(int host) { return families_.try_emplace(host, 1, host).first->second; }

  bool can_join(std::span<const int> guests, size_t offset, std::span<const int> members) const {
    const auto end_of = [&](int index) {
      return blocks_[index].offset + values_[program_.buffers[index].slot].bytes();
    };
    for (const int guest : guests) {
      const Buffer& first = program_.buffers[guest];
      if (is_read_only(members.front()) && !first.take_overs.empty()) return false;
      for (const int member : members) {
        const Buffer& second = program_.buffers[member];
        if ((is_taken_over_during(first, second) || is_taken_over_during(second, first)) &&
            offset + blocks_[guest].offset < end_of(member) &&
            blocks_[member].offset < offset + end_of(guest))
          return false;
      }
    }
    return true;
  }

  // Makes the host live whenever the guest does, unless that takes too much memory. Their lives meet.
  bool lengthen_life(int host_index, int guest_index) {
    Block& host = blocks_[host_index];
    const Block& guest = blocks_[guest_index];
    const auto growth_at = [&](int step) {
      const bool is_new = !host.is_kept && (step < host.first_step || step > host.last_step);
      return static_cast<int64_t>(is_new ? host.bytes : 0) - static_cast<int64_t>(guest.bytes);
    };
    for (int step = guest.first_step; step <= guest.last_step; ++step) {
      if (live_[step] + growth_at(step) > live_limit_) return false;
    }
    for (int step = guest.first_step; step <= guest.last_step; ++step) live_[step] += growth_at(step);
    host.first_step = std::min(host.first_step, guest.first_step);
    host.last_step = std::max(host.last_step, guest.last_step);
    return true;
  }

  const Program& program_;
  std::span<const TensorView> values_;
  // Until they are laid out, their offsets count from their hosts.
  std::vector<Block>& blocks_;
  std::vector<int64_t> live_;
  int64_t live_limit_;
  // By host.
  std::map<int, std::vector<int>> families_;
};

}  // namespace

void nest_buffers(const Program& program, std::span<const TensorView> values, std::vector<int64_t> live,
                  size_t spare_bytes, MemoryLayout& layout) {
  Families families(program, values, std::move(live), spare_bytes, layout.blocks);
  for (size_t index = 0; index < program.steps.size(); ++index) {
    if (layout.duties[index] != Duty::every_run) continue;
    const Step& step = program.steps[index];
    Parts parts = parts_of(program, step, values);
    if (parts.list.empty()) continue;
    // The latest part lengthens the whole's life least, and makes room for the next.
    std::ranges::sort(parts.list, std::greater(), [&](const Part& part) {
      return std::pair(layout.blocks[program.slots[part.slot].buffer].first_step, part.offset);
    });
    bool all_in_place = true;
    for (const Part& part : parts.list) {
      if (!families.nest(part, parts.whole, step.stream)) all_in_place = false;
    }
    if (all_in_place) layout.duties[index] = Duty::none;
  }
}

}  // namespace graphmill
