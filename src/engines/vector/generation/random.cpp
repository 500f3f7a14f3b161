// The "random" family. An element's numbers follow from its position, so threads can start anywhere in the
// stream.
#include "ops/state/random.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "base/pacer.h"
#include "engines/vector/generation/random_loops.h"
#include "engines/vector/loop_nest.h"
#include "engines/vector/simple_offer.h"

namespace graphmill::vector {
namespace {

constexpr int64_t chunk_words = 1024;
using WordChunk = std::array<uint32_t, chunk_words>;

// Elements of one chunk of the output.
struct Draw {
  const PhiloxStream& stream;
  int64_t first;
  int64_t count;

  void generate(int64_t words_each, WordChunk& words) const {
    generate_blocks(stream, first * words_each / 4, 1, ((count * words_each) + 3) / 4, words.data());
  }
};

// Four elements, by the plain rule.
void draw_truncated_group(const PhiloxStream& stream, uint64_t block, std::span<float> group) {
  for (size_t found = 0; found < group.size(); ++block) {
    std::array<uint32_t, 4 * philox_block_group> words;
    generate_blocks(stream, block, 1, 1, words.data());
    for (const int pair : {0, 2}) {
      for (const double value : normals_of_words(words[pair], words[pair + 1])) {
        if (found < group.size() && std::abs(value) < truncation) group[found++] = static_cast<float>(value);
      }
    }
  }
}

// Nearly every group of four finds its numbers in its first two blocks.
void draw_truncated(const Draw& draw, float* target) {
  const int64_t groups = (draw.count + 3) / 4;
  WordChunk words;
  std::array<std::array<float, chunk_words>, 2> normals;
  for (const int block : {0, 1}) {
    generate_blocks(draw.stream, (draw.first * blocks_for_truncated) + block, 4 * blocks_for_truncated,
                    groups, words.data());
    words_to_normals(words.data(), 4 * groups, normals[block].data());
  }
  for (int64_t index = 0; index < draw.count; index += 4) {
    std::array<float, 8> accepted;
    int found = 0;
    // Rounding hides on which side of the bound such a number was.
    bool is_on_bound = false;
    for (int number = 0; number < 8; ++number) {
      const float value = normals[number / 4][index + (number % 4)];
      accepted[found] = value;
      found += static_cast<int>(std::abs(value) < truncation);
      is_on_bound |= std::abs(value) == truncation;
    }
    if (found >= 4 && !is_on_bound && index + 4 <= draw.count) {
      std::copy_n(accepted.begin(), 4, target + index);
    } else {
      draw_truncated_group(draw.stream, (draw.first + index) * blocks_for_truncated,
                           std::span(target + index, std::min<int64_t>(4, draw.count - index)));
    }
  }
}

void draw_float32(const Draw& draw, Distribution distribution, float* target) {
  if (distribution == Distribution::truncated_normal) return draw_truncated(draw, target);
  WordChunk words;
  draw.generate(1, words);
  (distribution == Distribution::normal ? words_to_normals : words_to_fractions)(words.data(), draw.count,
                                                                                 target);
}

template <typename Word>
void draw_words(const Draw& draw, const std::optional<IntegerBounds>& bounds, Word* target) {
  WordChunk words;
  draw.generate(sizeof(Word) / 4, words);
  std::memcpy(target, words.data(), draw.count * sizeof(Word));
  if (!bounds) return;
  const auto [low, range] = *bounds;
  for (Word& word : std::span(target, draw.count))
    word = static_cast<Word>(low) + (word % static_cast<Word>(range));
}

class RandomKernel final : public Kernel {
 public:
  void run(KernelContext& context) const override {
    const Distribution distribution = context.attributes<RandomAttributes>().distribution;
    const TensorView& output = context.output();
    const auto* counter = context.input(2).as<uint64_t>();
    const PhiloxStream stream{*context.input(1).as<uint64_t>(), counter[0], counter[1]};
    const std::optional<IntegerBounds> bounds = integer_bounds(context);
    const int64_t total = output.size();
    const int64_t chunk = chunk_words * sizeof(uint32_t) / size_of(output.type);
    const int64_t cost = chunk_words * (distribution == Distribution::uniform && !bounds ? 3 : 16);
    for_each_range(*context.workers, (total + chunk - 1) / chunk, cost, [&](int64_t begin, int64_t end) {
      for (int64_t first = begin * chunk; first < end * chunk; first += chunk) {
        const Draw draw{stream, first, std::min(chunk, total - first)};
        if (output.type == ElementType::float32) {
          draw_float32(draw, distribution, output.as<float>() + first);
        } else if (size_of(output.type) == sizeof(uint32_t)) {
          draw_words(draw, bounds, output.as<uint32_t>() + first);
        } else {
          draw_words(draw, bounds, output.as<uint64_t>() + first);
        }
      }
    });
  }
};

class PickClassesKernel final : public Kernel {
 public:
  size_t scratch_bytes(const KernelContext& context) const override {
    const Shape& logits = context.input(0).shape;
    return std::min<int64_t>(context.workers->count(), logits[0]) * logits[1] * sizeof(double);
  }

  void run(KernelContext& context) const override {
    const int64_t rows = context.input(0).shape[0];
    const int64_t classes = context.input(0).shape[1];
    const int64_t count = context.input(1).shape[1];
    for_each_range_in_slots(
        *context.workers, rows, 16 * (classes + count), [&](int64_t begin, int64_t end, int slot) {
          const std::span totals(reinterpret_cast<double*>(context.scratch) + (slot * classes), classes);
          Pacer pacer;
          for (int64_t row = begin; row < end; ++row) {
            weigh_classes(context.input(0).as<float>() + (row * classes), classes, totals.data());
            std::partial_sum(totals.begin(), totals.end(), totals.begin());
            for (int64_t at = row * count; at < (row + 1) * count; ++at) {
              pacer.count();
              const double drawn = context.input(1).as<double>()[at] * totals.back();
              context.output().as<int64_t>()[at] = std::ranges::upper_bound(totals, drawn) - totals.begin();
            }
          }
        });
  }
};

}  // namespace

void offer_random(const Node& node, std::vector<Offer>& offers) {
  if (node.is(ops::pick_classes) && is_float32(node.input(0)))
    offers.push_back(simple_offer<PickClassesKernel>("random", 0));
  if (!node.is(ops::random)) return;
  const auto [distribution, element] = node.attributes<RandomAttributes>();
  if (distribution != Distribution::permutation && (element == ElementType::float32 || is_integer(element)))
    offers.push_back(simple_offer<RandomKernel>("random", 0));
}

}  // namespace graphmill::vector
