// Reads a serialised tf.train.Example or SequenceExample in one pass, by protobuf's rules: unknown fields are
// skipped, a message that occurs twice is merged, and of equal keys the last counts.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <vector>

#include "base/element_type.h"
#include "base/text_hash.h"

namespace graphmill {

// A feature, or one step of a list.
struct Feature {
  // string, float32 or int64. Unset for a feature without a list of values.
  std::optional<ElementType> element;
  // Where its values start in the example's words.
  std::uint32_t first = 0;
  std::uint32_t count = 0;
};

class Example {
 public:
  template <typename Value>
  using Map = absl::flat_hash_map<std::string_view, Value, TextHash>;

  // Says whether the bytes are valid. Room is reserved for as much as the `similar` example holds, if any.
  // The example must not move afterwards.
  bool read(std::string_view bytes, const Example* similar);

  // Of a feature of floats or integers.
  const void* numbers(const Feature& feature) const { return words_.data() + feature.first; }
  std::string_view string_at(const Feature& feature, size_t index) const {
    const std::uint32_t* place = &words_[feature.first + 2 * index];
    return std::string_view(bytes_).substr(place[0], place[1]);
  }

  // A SequenceExample's context.
  Map<Feature> features;
  Map<std::vector<Feature>> lists;

 private:
  bool read_entry(std::string_view bytes);
  bool read_list_entry(std::string_view bytes);
  bool merge_feature(std::string_view bytes, Feature& feature);
  bool append_values(std::string_view bytes, ElementType element);
  void append_integer(std::uint64_t integer);
  void append_floats(std::string_view bytes);

  std::string bytes_;
  // A float takes one. An integer takes two, and so does a string: its offset in the bytes, and its length.
  std::vector<std::uint32_t> words_;
};

}  // namespace graphmill
