// Reads a serialised tf.train.Example or SequenceExample in one pass, by protobuf's rules: unknown fields are
// skipped, a message that occurs twice is merged, and of equal keys the last counts.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <memory>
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

// Numbers the keys of features, for a run of records that have most of them in common.
class FeatureKeys {
 public:
  // The number that is `expected` costs no hashing.
  size_t add(std::string_view key, size_t expected);
  // Beyond all numbers for a key that is not there.
  size_t number_of(std::string_view key) const;
  size_t size() const { return keys_.size(); }

 private:
  std::vector<std::string> keys_;
  absl::flat_hash_map<std::string, size_t, TextHash, std::equal_to<>> numbers_;
};

class Example {
 public:
  // Says whether the bytes are valid. It shares keys with the `previous` example, if there is one, and must
  // not move afterwards.
  bool read(std::string_view bytes, const Example* previous);

  // The features are also a SequenceExample's context.
  const FeatureKeys& keys() const { return *keys_; }
  Feature feature(size_t key_number) const {
    return key_number < features_.size() ? features_[key_number] : Feature{};
  }
  // Null for a list that is not there.
  const std::vector<Feature>* list(std::string_view key) const;

  // Of a feature of floats or integers.
  const void* numbers(const Feature& feature) const { return words_.data() + feature.first; }
  std::string_view string_at(const Feature& feature, size_t index) const {
    const std::uint32_t* place = &words_[feature.first + 2 * index];
    return std::string_view(bytes_).substr(place[0], place[1]);
  }

 private:
  bool read_entry(std::string_view bytes);
  bool read_list_entry(std::string_view bytes);
  bool merge_feature(std::string_view bytes, Feature& feature);
  bool append_values(std::string_view bytes, ElementType element);
  void append_integer(std::uint64_t integer);
  void append_floats(std::string_view bytes);

  std::string bytes_;
  std::shared_ptr<FeatureKeys> keys_;
  // By the numbers of their keys.
  std::vector<Feature> features_;
  size_t entries_ = 0;
  size_t expected_key_ = 0;
  absl::flat_hash_map<std::string_view, std::vector<Feature>, TextHash> lists_;
  // A float takes one. An integer takes two, and so does a string: its offset in the bytes, and its length.
  std::vector<std::uint32_t> words_;
};

}  // namespace graphmill
