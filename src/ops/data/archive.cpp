#include "ops/data/archive.h"

#include <algorithm>
#include <cstring>

#include "ops/data/dataset.h"

namespace graphmill::data {
namespace {

constexpr int deepest_window = 64;

}  // namespace

Archive::Archive(const Piece& piece) : Archive(piece.bytes) {
  unread_parts_ = piece.parts;
  if (!piece.is_lost) return;
  fail(ErrorKind::unsupported,
       "the position in the data was not kept: its buffers were computed from more earlier values of "
       "variables or tables than there is room for; delete the checkpoint's .progress file to start the data "
       "over with the trained weights");
}

Saved Archive::take_saved(bool is_inherited) {
  return Piece::make(
      {.bytes = std::move(saved_), .parts = std::move(saved_parts_), .is_inherited = is_inherited});
}

void Archive::require(bool fits) const {
  if (is_restoring_ && !fits)
    fail(ErrorKind::bad_input, "the saved position is damaged, or belongs to another dataset");
}

void Archive::bytes(void* data, size_t count) {
  if (count == 0) return;
  if (!is_restoring_) {
    saved_.append(static_cast<const char*>(data), count);
    return;
  }
  require(count <= unread_.size());
  std::memcpy(data, unread_.data(), count);
  unread_.remove_prefix(count);
}

void Archive::number(int64_t& value) {
  bytes(&value, sizeof value);
}

void Archive::number(std::uint64_t& value) {
  bytes(&value, sizeof value);
}

void Archive::count(int64_t& value, int64_t maximum) {
  number(value);
  require(value >= 0 && value <= maximum);
}

bool Archive::holds(bool condition) {
  auto byte = static_cast<std::uint8_t>(condition);
  bytes(&byte, 1);
  require(byte <= 1);
  return byte != 0;
}

// Each item takes a byte at least.
size_t Archive::length(size_t items) {
  auto value = static_cast<int64_t>(items);
  count(value, std::ssize(unread_));
  return value;
}

void Archive::text(std::string& value) {
  value.resize(length(value.size()));
  bytes(value.data(), value.size());
}

void Archive::part(Saved& value) {
  if (!is_restoring_) return saved_parts_.push_back(value);
  require(!unread_parts_.empty());
  value = unread_parts_.front();
  unread_parts_ = unread_parts_.subspan(1);
}

void Archive::expect(const std::string& value) {
  std::string found = value;
  text(found);
  require(found == value);
}

bool Archive::agrees(std::uint64_t value) {
  std::uint64_t found = value;
  number(found);
  return found == value;
}

void Archive::element(Element& value) {
  if (is_version_1() && !is_complete()) return;
  value.resize(length(value.size()));
  require(!value.empty());
  for (Tensor& component : value) tensor(component);
}

void Archive::tensor(Tensor& value) {
  if (components != nullptr && value.type != ElementType::handle) return components->push_back(value);
  std::string name(name_of(value.type));
  text(name);
  const std::optional<ElementType> type = element_type_named(name);
  require(type.has_value());
  value.type = *type;
  value.shape.resize(length(value.shape.size()));
  for (int64_t& size : value.shape) count(size);
  if (known_view(value)) return;
  if (value.type == ElementType::handle) return window(value);
  require(value.bytes() <= unread_.size());
  if (value.type != ElementType::string) {
    if (is_restoring_) value = Tensor::uninitialised(value.type, value.shape);
    return bytes(value.data, value.bytes());
  }
  std::vector<std::string> strings(value.size());
  for (int64_t index = 0; std::string & string : strings) {
    if (!is_restoring_) string = value.string_at(index++);
    text(string);
  }
  if (is_restoring_) value = Tensor::from_strings(value.shape, std::move(strings));
}

bool Archive::known_view(Tensor& value) {
  const auto has_value = [&](const Tensor& whole) {
    return !is_restoring_ && value.type != ElementType::handle && whole.type == value.type &&
           std::less_equal()(whole.data, value.data) &&
           std::less_equal()(value.as<std::byte>() + value.bytes(), whole.as<std::byte>() + whole.bytes());
  };
  int64_t index = std::ranges::find_if(known, has_value) - known.begin();
  if (!holds(index < std::ssize(known))) return false;
  count(index, std::ssize(known) - 1);
  const Tensor& whole = known[index];
  int64_t offset = is_restoring_ ? 0 : value.as<std::byte>() - whole.as<std::byte>();
  count(offset);
  require(whole.type == value.type && offset % size_of(value.type) == 0 &&
          offset + value.bytes() <= whole.bytes());
  value.data = whole.as<std::byte>() + offset;
  value.owner = whole.owner;
  return true;
}

// Version 1 could store no other datasets.
void Archive::window(Tensor& value) {
  require(++window_depth_ <= deepest_window);
  Element items;
  if (!is_restoring_)
    items.assign(required_dataset(value).inputs.begin(), required_dataset(value).inputs.end());
  element(items);
  --window_depth_;
  if (is_restoring_) value = make_list({items.begin(), items.end()})->handle();
}

}  // namespace graphmill::data
