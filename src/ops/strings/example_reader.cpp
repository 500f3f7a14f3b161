#include "ops/strings/example_reader.h"

#include <cstring>
#include <utility>

#include "io/tensor_bytes.h"

namespace graphmill {
namespace {

enum class WireType : std::uint8_t { varint, fixed64, delimited, group_start, group_end, fixed32 };

struct WireField {
  bool is(std::uint32_t wanted, WireType wanted_type = WireType::delimited) const {
    return number == wanted && type == wanted_type;
  }

  std::uint32_t number = 0;
  WireType type = WireType::varint;
  std::uint64_t integer = 0;
  std::string_view bytes;
};

[[gnu::always_inline]] inline bool take_integer(std::string_view& bytes, size_t max_bytes,
                                                std::uint64_t& integer) {
  if (!bytes.empty() && static_cast<signed char>(bytes[0]) >= 0) [[likely]] {
    integer = static_cast<unsigned char>(bytes[0]);
    bytes.remove_prefix(1);
    return true;
  }
  std::string_view rest = bytes;
  const std::optional<std::uint64_t> taken = take_varint(rest);
  if (!taken || bytes.size() - rest.size() > max_bytes) return false;
  integer = *taken;
  bytes = rest;
  return true;
}

constexpr size_t longest_varint32 = 5;
constexpr size_t longest_varint64 = 10;

// The start and the end of a group come as fields of their own.
[[gnu::always_inline]] inline bool take_field(std::string_view& bytes, WireField& field) {
  std::uint64_t tag = 0;
  if (!take_integer(bytes, longest_varint32, tag)) return false;
  field.number = static_cast<std::uint32_t>(tag) >> 3U;
  field.type = static_cast<WireType>(tag & 7U);
  if (field.number == 0) return false;
  std::uint64_t length = 0;
  if (field.type == WireType::delimited) [[likely]] {
    if (!take_integer(bytes, longest_varint32, length)) return false;
  } else if (field.type == WireType::fixed32 || field.type == WireType::fixed64) {
    length = field.type == WireType::fixed32 ? 4 : 8;
  } else if (field.type == WireType::varint) {
    return take_integer(bytes, longest_varint64, field.integer);
  }
  if (length > bytes.size() || field.type > WireType::fixed32) return false;
  field.bytes = bytes.substr(0, length);
  bytes.remove_prefix(length);
  return true;
}

// Gives what follows the end of the group.
[[gnu::noinline]] std::optional<std::string_view> skip_group(std::string_view bytes, std::uint32_t number) {
  constexpr size_t deepest_nesting = 64;
  std::vector<std::uint32_t> open = {number};
  while (!open.empty()) {
    WireField field;
    if (!take_field(bytes, field) || open.size() > deepest_nesting) return std::nullopt;
    if (field.type == WireType::group_start) open.push_back(field.number);
    if (field.type != WireType::group_end) continue;
    if (field.number != open.back()) return std::nullopt;
    open.pop_back();
  }
  return bytes;
}

// Says whether the message is well formed, and visit(field) has accepted each field.
template <typename Visit>
bool visit_fields(std::string_view message, const Visit& visit) {
  while (!message.empty()) {
    WireField field;
    if (!take_field(message, field) || field.type == WireType::group_end) return false;
    if (field.type == WireType::group_start) [[unlikely]] {
      const std::optional<std::string_view> rest = skip_group(message, field.number);
      if (!rest) return false;
      message = *rest;
    } else if (!visit(field)) {
      return false;
    }
  }
  return true;
}

// For a message whose only field is a repeated message.
template <typename Visit>
bool visit_items(std::string_view message, const Visit& visit) {
  return visit_fields(message, [&](const WireField& field) { return !field.is(1) || visit(field.bytes); });
}

// For an entry of a map.
template <typename Merge>
bool visit_entry(std::string_view message, std::string_view& key, const Merge& merge_value) {
  return visit_fields(message, [&](const WireField& field) {
    if (field.is(1)) key = field.bytes;
    return !field.is(2) || merge_value(field.bytes);
  });
}

}  // namespace

size_t FeatureKeys::add(std::string_view key, size_t expected) {
  if (expected < keys_.size() && keys_[expected] == key) return expected;
  const auto [found, is_new] = numbers_.try_emplace(key, keys_.size());
  if (is_new) keys_.emplace_back(key);
  return found->second;
}

size_t FeatureKeys::number_of(std::string_view key) const {
  const auto found = numbers_.find(key);
  return found != numbers_.end() ? found->second : SIZE_MAX;
}

const std::vector<Feature>* Example::list(std::string_view key) const {
  const auto found = lists_.find(key);
  return found != lists_.end() ? &found->second : nullptr;
}

bool Example::read(std::string_view bytes, const Example* previous) {
  if (!std::in_range<int32_t>(bytes.size())) return false;
  bytes_ = bytes;
  // An example has room for every key, so they start afresh before most are unused.
  constexpr size_t keys_an_entry = 4;
  constexpr size_t few_keys = 64;
  const bool shares_keys =
      previous != nullptr && previous->keys_->size() <= keys_an_entry * previous->entries_ + few_keys;
  keys_ = shares_keys ? previous->keys_ : std::make_shared<FeatureKeys>();
  features_.resize(keys_->size());
  if (previous != nullptr) words_.reserve(std::min(previous->words_.size(), bytes.size()));
  return visit_fields(bytes_, [&](const WireField& field) {
    if (field.is(1))
      return visit_items(field.bytes, [&](std::string_view entry) { return read_entry(entry); });
    return !field.is(2) ||
           visit_items(field.bytes, [&](std::string_view entry) { return read_list_entry(entry); });
  });
}

[[gnu::flatten]] bool Example::read_entry(std::string_view bytes) {
  std::string_view key;
  Feature feature;
  if (!visit_entry(bytes, key, [&](std::string_view value) { return merge_feature(value, feature); }))
    return false;
  const size_t number = keys_->add(key, expected_key_);
  if (number >= features_.size()) features_.resize(number + 1);
  features_[number] = feature;
  expected_key_ = number + 1;
  ++entries_;
  return true;
}

bool Example::read_list_entry(std::string_view bytes) {
  std::string_view key;
  std::vector<Feature> steps;
  const auto add_step = [&](std::string_view step) { return merge_feature(step, steps.emplace_back()); };
  if (!visit_entry(bytes, key, [&](std::string_view list) { return visit_items(list, add_step); }))
    return false;
  lists_[key] = std::move(steps);
  return true;
}

// The feature's values so far are the last of the words.
bool Example::merge_feature(std::string_view bytes, Feature& feature) {
  return visit_fields(bytes, [&](const WireField& field) {
    if (field.type != WireType::delimited || field.number > 3) return true;
    const ElementType element = field.number == 1   ? ElementType::string
                                : field.number == 2 ? ElementType::float32
                                                    : ElementType::int64;
    if (feature.element != element)
      feature = {.element = element, .first = static_cast<std::uint32_t>(words_.size())};
    if (!append_values(field.bytes, element)) return false;
    const size_t words = words_.size() - feature.first;
    feature.count = element == ElementType::float32 ? words : words / 2;
    return true;
  });
}

// Numbers come packed, or one to a field.
bool Example::append_values(std::string_view bytes, ElementType element) {
  return visit_fields(bytes, [&](const WireField& field) {
    if (element == ElementType::string) {
      if (!field.is(1)) return true;
      words_.push_back(field.bytes.data() - bytes_.data());
      words_.push_back(field.bytes.size());
    } else if (element == ElementType::float32) {
      if (!field.is(1) && !field.is(1, WireType::fixed32)) return true;
      if (field.bytes.size() % sizeof(float) != 0) return false;
      append_floats(field.bytes);
    } else if (field.is(1)) {
      for (std::string_view packed = field.bytes; !packed.empty();) {
        std::uint64_t integer = 0;
        if (!take_integer(packed, longest_varint64, integer)) return false;
        append_integer(integer);
      }
    } else if (field.is(1, WireType::varint)) {
      append_integer(field.integer);
    }
    return true;
  });
}

void Example::append_integer(std::uint64_t integer) {
  words_.push_back(static_cast<std::uint32_t>(integer));
  words_.push_back(static_cast<std::uint32_t>(integer >> 32U));
}

void Example::append_floats(std::string_view bytes) {
  for (size_t offset = 0; offset < bytes.size(); offset += sizeof(float)) {
    std::uint32_t bits = 0;
    std::memcpy(&bits, bytes.data() + offset, sizeof(float));
    words_.push_back(bits);
  }
}

}  // namespace graphmill
