#include "ir/object_heap.h"

#include <algorithm>

namespace graphmill {
namespace {

// Small enough to stay in the cache, and large enough that short loops never collect.
constexpr size_t min_allowance = size_t{1} << 20;
constexpr size_t allowance_per_visit = 256;

std::span<const void* const> pointers_in(const TensorView& tensor) {
  if (tensor.type != ElementType::string && tensor.type != ElementType::handle) return {};
  return {tensor.as<const void* const>(), static_cast<size_t>(tensor.size())};
}

}  // namespace

size_t bytes_with_strings(const TensorView& tensor) {
  size_t bytes = tensor.bytes();
  const int64_t strings = tensor.type == ElementType::string ? tensor.size() : 0;
  for (int64_t index = 0; index < strings; ++index)
    bytes += sizeof(std::string) + tensor.string_at(index).size();
  return bytes;
}

void Marks::add(const void* address) {
  ++work_;
  if (addresses_.insert(address).second) recent_.push_back(address);
}

void Marks::add_elements(const TensorView& tensor) {
  for (const void* address : pointers_in(tensor)) add(address);
}

struct ObjectHeap::StringEntry final : Entry {
  explicit StringEntry(std::string given)
      : Entry(sizeof(std::string) + given.size()), text(std::move(given)) {}
  bool claim(Marks& marks) override { return marks.claim(&text); }

  std::string text;
};

// Words come by the thousand, so they share an entry, which lasts while any of them is in use.
struct ObjectHeap::ShortStrings final : Entry {
  // libstdc++ keeps so many bytes inside the string object.
  static constexpr size_t longest = 15;
  static constexpr size_t capacity = 32;

  ShortStrings() : Entry(capacity * sizeof(std::string)) { texts.reserve(capacity); }
  bool claim(Marks& marks) override {
    return std::ranges::count_if(texts, [&](const std::string& text) { return marks.claim(&text); }) > 0;
  }

  std::vector<std::string> texts;
};

struct ObjectHeap::TensorEntry final : Entry {
  explicit TensorEntry(Tensor given) : Entry(sizeof(Tensor)), tensor(std::move(given)) {}
  bool claim(Marks& marks) override {
    const auto pointers = pointers_in(tensor);
    if (std::ranges::count_if(pointers, [&](const void* address) { return marks.claim(address); }) == 0)
      return false;
    marks.count_work(pointers.size());
    return true;
  }

  Tensor tensor;
};

StringElement ObjectHeap::keep_string(std::string text) {
  if (text.size() <= ShortStrings::longest) return copy_string(text);
  pacer_.count(std::ssize(text) + 1);
  auto entry = std::make_unique<StringEntry>(std::move(text));
  const std::string& kept = entry->text;
  add(std::move(entry), overhead + sizeof(std::string) + kept.size());
  return &kept;
}

StringElement ObjectHeap::copy_string(std::string_view text) {
  if (text.size() > ShortStrings::longest) return keep_string(std::string(text));
  if (short_strings_ == nullptr || short_strings_->texts.size() == ShortStrings::capacity) {
    pacer_.count(ShortStrings::capacity * ShortStrings::longest);
    auto entry = std::make_unique<ShortStrings>();
    ShortStrings* added = entry.get();
    add(std::move(entry), overhead + ShortStrings::capacity * sizeof(std::string));
    short_strings_ = added;
  }
  return &short_strings_->texts.emplace_back(text);
}

void ObjectHeap::keep_elements(const Tensor& tensor, size_t bytes) {
  if (pointers_in(tensor).empty()) return;
  add(std::make_unique<TensorEntry>(tensor), overhead + sizeof(Tensor) + bytes_with_strings(tensor) + bytes);
}

void ObjectHeap::note_change(HeapObject& target) {
  changed_.push_back(&target);
  note_growth(sizeof(void*));
}

void ObjectHeap::clear() {
  entries_.clear();
  short_strings_ = nullptr;
  changed_.clear();
  allowance_ = 0;
}

void ObjectHeap::add(std::unique_ptr<Entry> entry, size_t bytes) {
  entries_.push_back(std::move(entry));
  note_growth(bytes);
}

// A loop that starts again and again inside another must not pay for a large collection each time.
LoopCollector::LoopCollector(ObjectHeap& heap)
    : heap_(heap),
      first_entry_(heap.entries_.size()),
      first_change_(heap.changed_.size()),
      bytes_made_(heap.bytes_made_),
      allowance_(heap.allowance_) {}

bool LoopCollector::has_made_enough() const {
  const size_t made = heap_.bytes_made_ - bytes_made_;
  if (made >= std::max(allowance_, min_allowance)) return true;
  // Garbage must not be what takes a run over its memory limit.
  const RunBudget* budget = RunBudget::current();
  return budget != nullptr && !budget->has_room_for(2 * made);
}

void LoopCollector::collect(std::span<const TensorView* const> variables) {
  Marks marks;
  for (const TensorView* variable : variables) marks.add_elements(*variable);
  const std::vector<HeapObject*> used = mark_targets(marks);
  // Targets go first, since a sequence can then forget the elements that only its dead versions had.
  free_unless([&](ObjectHeap::Entry& entry) {
    const HeapObject* target = entry.target();
    return target == nullptr || marks.addresses_.contains(static_cast<const HandleTarget*>(target));
  });
  for (HeapObject* target : used) target->mark_strings(marks);
  free_unless([&](ObjectHeap::Entry& entry) { return entry.claim(marks); });
  bytes_made_ = heap_.bytes_made_;
  heap_.allowance_ = allowance_ = marks.work_ * allowance_per_visit;
}

// Gives the targets in use that may point to something of this loop's: its own, and older ones that it
// changed.
std::vector<HeapObject*> LoopCollector::mark_targets(Marks& marks) {
  std::vector<HeapObject*> own;
  for (const auto& entry : std::span(heap_.entries_).subspan(first_entry_)) {
    if (HeapObject* target = entry->target()) own.push_back(target);
  }
  const auto address_of = [](const HandleTarget* target) -> const void* { return target; };
  std::ranges::sort(own, {}, address_of);
  const auto find_own = [&](const void* address) -> HeapObject* {
    const auto found = std::ranges::lower_bound(own, address, {}, address_of);
    return found != own.end() && address_of(*found) == address ? *found : nullptr;
  };
  std::vector<HeapObject*>& changed = heap_.changed_;
  std::vector<HeapObject*> used(changed.begin() + first_change_, changed.end());
  std::ranges::sort(used);
  used.erase(std::ranges::unique(used).begin(), used.end());
  std::erase_if(used, [&](const HandleTarget* target) { return find_own(target) != nullptr; });
  // The loop's own targets are also new to the loops around it, so no loop needs a note of those.
  changed.resize(first_change_);
  changed.insert(changed.end(), used.begin(), used.end());

  for (const HeapObject* target : used) target->mark_handles(marks);
  while (!marks.recent_.empty()) {
    HeapObject* target = find_own(marks.recent_.back());
    marks.recent_.pop_back();
    if (target == nullptr) continue;
    used.push_back(target);
    target->mark_handles(marks);
  }
  return used;
}

void LoopCollector::free_unless(absl::FunctionRef<bool(ObjectHeap::Entry&)> stays) {
  heap_.short_strings_ = nullptr;
  auto& entries = heap_.entries_;
  const auto is_dead = [&](const auto& entry) { return !stays(*entry); };
  entries.erase(std::remove_if(entries.begin() + first_entry_, entries.end(), is_dead), entries.end());
}

}  // namespace graphmill
