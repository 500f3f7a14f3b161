#include <cmath>

#include "engines/vector/elementwise/stored_types.h"
#include "engines/vector/loop_nest.h"
#include "engines/vector/pooling/pool_offers.h"
#include "engines/vector/pooling/window_lines.h"
#include "engines/vector/simple_offer.h"

namespace graphmill::vector {
namespace {

// Writes the places of the maxima for one line of windows, whose taps on the other axes lie at `lines`.
template <typename T>
void find_maxima(const T* source, std::span<const int64_t> lines, const PoolAxis width, int64_t channels,
                 int64_t* target) {
  const int64_t tap_step = width.window.dilation * channels;
  for (int64_t position = 0; position < width.output_size; ++position) {
    const Reach columns = width.reach(position, false);
    for (int64_t channel = 0; channel < channels; ++channel) {
      const int64_t corner = (columns.first * channels) + channel;
      int64_t best = lines.empty() || columns.taps == 0 ? -1 : lines.front() + corner;
      for (const int64_t line : lines) {
        for (int64_t tap = 0, at = line + corner; tap < columns.taps; ++tap, at += tap_step) {
          // NaN beats every number. As a branch this could not be foreseen.
          const T largest = source[best];
          const int64_t wins =
              static_cast<int64_t>(!(source[at] <= largest)) & static_cast<int64_t>(!std::isnan(largest));
          best += (at - best) & -wins;
        }
      }
      *target++ = best;
    }
  }
}

template <typename T>
void find_all_maxima(KernelContext& context) {
  const PoolGeometry geometry(context, context.output(), 3);
  const int64_t results = geometry.axes[2].output_size * geometry.channels;
  const auto find_lines = [&](int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end; ++line) {
      const WindowLines lines(geometry, line, false);
      find_maxima(context.input(0).as<T>(), lines.starts(), geometry.axes[2], geometry.channels,
                  context.output().as<int64_t>() + (line * results));
    }
  };
  for_each_range(*context.workers, context.output().size() / results, 16 * results * geometry.taps_inside(),
                 find_lines);
}

}  // namespace

void offer_pool_indices(const Node& node, std::vector<Offer>& offers) {
  if (!WindowLines::can_hold(node.attributes<PoolAttributes>())) return;
  const KernelFunction find =
      with_stored_type(node.input(0).type().element, []<typename T>(T) -> KernelFunction {
        if constexpr (std::is_floating_point_v<T> || sizeof(T) == 1) return find_all_maxima<T>;
        return nullptr;
      });
  if (find != nullptr) offers.push_back(simple_offer<FunctionKernel>("pooling", 0, find));
}

}  // namespace graphmill::vector
