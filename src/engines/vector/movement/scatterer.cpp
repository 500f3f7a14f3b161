// A slice meets its updates in their order, since one thread has them all. Threads share the groups of picks
// that cannot meet. Where there is only one group, each thread reads all indices, and heeds those in its own
// part of the target.
#include "engines/vector/movement/scatterer.h"

#include <atomic>

#include "base/pacer.h"
#include "engines/vector/movement/byte_copiers.h"
#include "engines/vector/movement/strided_copy.h"

namespace graphmill::vector {
namespace {

class Scatterer {
 public:
  Scatterer(const Picks& picks, CombineLoop loop, const TensorView& updates, const TensorView& target)
      : picks_(picks),
        loop_(loop),
        updates_(updates.as<std::byte>()),
        target_(target.as<std::byte>()),
        slices_(target.size() / picks.slice_length),
        slice_bytes_(static_cast<int64_t>(picks.slice_length * size_of(target.type))),
        dense_mask_(updates.size() == picks.slice_length ? 0 : -1),
        adds_floats_(loop != nullptr && loop == combine_loop_for(Combine::add, ElementType::float32)) {}

  bool run(Workers& workers) const {
    if (picks_.count == 0) return true;
    constexpr int64_t index_cost = 8;
    const int64_t slice_cost = cost_of_copying(slice_bytes_);
    std::atomic<bool> is_done = true;
    if (const int64_t size = picks_.group_size; size < picks_.count) {
      for_each_range(workers, picks_.count / size, size * (index_cost + slice_cost),
                     [&](int64_t begin, int64_t end) {
                       if (!scatter(begin * size, end * size, 0, slices_)) is_done = false;
                     });
      return is_done;
    }
    // Each thread pays for all the indices.
    const int64_t shares = std::clamp<int64_t>(slice_cost / index_cost / 2, 1, workers.count());
    for_each_range(workers, shares, picks_.count * slice_cost / shares, [&](int64_t begin, int64_t end) {
      if (!scatter(0, picks_.count, slices_ * begin / shares, slices_ * end / shares)) is_done = false;
    });
    return is_done;
  }

 private:
  // Makes those of the updates in [begin, end) that go to the slices in [first_slice, end_slice).
  bool scatter(int64_t begin, int64_t end, int64_t first_slice, int64_t end_slice) const {
    Pacer pacer;
    for (int64_t first = begin; first < end; first += batch) {
      const int64_t last = std::min(end, first + batch);
      const bool is_alone = end_slice - first_slice == slices_ && picks_.slice_length == 1;
      if (!(is_alone ? update_elements(first, last) : update_slices(first, last, first_slice, end_slice)))
        return false;
      pacer.count(batch * picks_.slice_length);
    }
    return true;
  }

  // The usual updates of single elements take less time than listing them would.
  bool update_elements(int64_t begin, int64_t end) const {
    const auto update_each = [&]<typename T>(T, const auto update) {
      return picks_.for_each(
          begin, end,
          [update, updates = reinterpret_cast<const T*>(updates_), target = reinterpret_cast<T*>(target_),
           mask = dense_mask_](int64_t indexed, int64_t dense) {
            update(target[indexed], updates[dense & mask]);
          });
    };
    const auto replace = [](auto& element, const auto& update) {
      std::memcpy(&element, &update, sizeof(element));
    };
    const auto add = [](auto& element, auto update) { element += update; };
    if (loop_ == nullptr && slice_bytes_ == 4) return update_each(std::uint32_t{}, replace);
    if (loop_ == nullptr && slice_bytes_ == 8) return update_each(std::uint64_t{}, replace);
    if (adds_floats_) return update_each(float{}, add);
    return update_slices(begin, end, 0, slices_);
  }

  bool update_slices(int64_t begin, int64_t end, int64_t first_slice, int64_t end_slice) const {
    std::array<SlicePair, batch> pairs;
    SlicePair* next = pairs.data();
    const auto owned = static_cast<std::uint64_t>(end_slice - first_slice);
    const bool is_sound =
        picks_.for_each(begin, end, [=, mask = dense_mask_, &next](int64_t indexed, int64_t dense) {
          *next = {indexed, dense & mask};
          next += static_cast<std::uint64_t>(indexed - first_slice) < owned ? 1 : 0;
        });
    const std::span<const SlicePair> listed(pairs.data(), next);
    if (loop_ != nullptr) {
      loop_(listed, picks_.slice_length, updates_, target_);
    } else {
      with_byte_copier(slice_bytes_, [listed, updates = updates_, target = target_](const auto copy) {
        for (const auto [indexed, dense] : listed)
          copy(target + (indexed * copy.bytes), updates + (dense * copy.bytes));
      });
    }
    return is_sound;
  }

  static constexpr int64_t batch = 1024;

  const Picks& picks_;
  CombineLoop loop_;
  const std::byte* updates_;
  std::byte* target_;
  int64_t slices_;
  int64_t slice_bytes_;
  int64_t dense_mask_;
  bool adds_floats_;
};

}  // namespace

bool scatter_picks(Workers& workers, const Picks& picks, CombineLoop loop, const TensorView& updates,
                   const TensorView& target) {
  return Scatterer(picks, loop, updates, target).run(workers);
}

}  // namespace graphmill::vector
