// The strings and other objects that the elements of a run's tensors point to. Elements are plain pointers,
// which ops move like numbers, so nothing counts references to an object. Instead a loop looks, between two
// trips, for what its variables no longer lead to. All else is freed when the run ends.
#pragma once

#include <absl/functional/function_ref.h>

#include <concepts>
#include <unordered_set>

#include "base/pacer.h"
#include "base/run_budget.h"
#include "base/tensor.h"
#include "ir/resources.h"

namespace graphmill {

// Of the elements, and of the strings that they point to.
size_t bytes_with_strings(const TensorView& tensor);

// The strings and handle targets that a collection has found in use.
class Marks {
 public:
  void add(const void* address);
  // Adds what the elements point to, if they are strings or handles.
  void add_elements(const TensorView& tensor);
  // Whether the address is marked. Only the first to ask is told so, since one owner is enough.
  bool claim(const void* address) { return addresses_.erase(address) > 0; }
  // For what several targets share.
  bool is_first_visit(const void* address) { return addresses_.insert(address).second; }
  // Counts work that is done besides marking, in table entries visited.
  void count_work(size_t entries) { work_ += entries; }

 private:
  friend class LoopCollector;

  std::unordered_set<const void*> addresses_;
  // Those that have not been followed yet.
  std::vector<const void*> recent_;
  size_t work_ = 0;
};

// A handle's target that the run itself keeps. A collection calls the methods in this order.
struct HeapObject : HandleTarget {
  // On each target in use: marks the targets that it points to.
  virtual void mark_handles(Marks&) const {}
  // On each target in use, once the others are gone: marks the strings that it points to.
  virtual void mark_strings(Marks&) {}
};

// Each object counts against the run's memory limit for as long as it is kept.
class ObjectHeap {
 public:
  StringElement keep_string(std::string text);
  StringElement copy_string(std::string_view text);
  // Keeps a tensor that owns what its elements point to, while any of that is in use. `bytes` is how much
  // memory its handles stand for.
  void keep_elements(const Tensor& tensor, size_t bytes = 0);
  template <std::derived_from<HeapObject> Target>
  Target& keep_target(Target target, size_t bytes = 0) {
    pacer_.count(static_cast<int64_t>(bytes));
    auto entry = std::make_unique<TargetEntry<Target>>(std::move(target), bytes);
    Target& kept = entry->object;
    add(std::move(entry), overhead + sizeof(Target) + bytes);
    return kept;
  }

  // Tells of memory that a kept object has taken since, which brings the next collection nearer.
  void note_growth(size_t bytes) { bytes_made_ += bytes; }
  // Must be called when a target that may be older than the running loop is given a string or a handle.
  void note_change(HeapObject& target);

  void clear();

 private:
  friend class LoopCollector;

  // What the allocator and the list add to each object.
  static constexpr size_t overhead = 64;

  struct Entry {
    explicit Entry(size_t bytes) : charge(overhead + bytes) {}
    virtual ~Entry() = default;
    virtual HeapObject* target() { return nullptr; }
    // Claims what it owns, and says whether any of that was marked.
    virtual bool claim(Marks& marks) = 0;

    MemoryCharge charge;
  };
  template <typename Target>
  struct TargetEntry final : Entry {
    TargetEntry(Target target, size_t bytes) : Entry(sizeof(Target) + bytes), object(std::move(target)) {}
    HeapObject* target() override { return &object; }
    bool claim(Marks& marks) override { return marks.claim(static_cast<HandleTarget*>(&object)); }

    Target object;
  };
  struct StringEntry;
  struct ShortStrings;
  struct TensorEntry;

  void add(std::unique_ptr<Entry> entry, size_t bytes);

  // Oldest first.
  std::vector<std::unique_ptr<Entry>> entries_;
  // The entry that takes the next short string, unless it is full.
  ShortStrings* short_strings_ = nullptr;
  std::vector<HeapObject*> changed_;
  // Only grows.
  size_t bytes_made_ = 0;
  // What the latest collection of any loop has earned.
  size_t allowance_ = 0;
  Pacer pacer_;
};

// Frees what the trips of one loop have made and dropped. It leaves alone what was there when the loop began,
// since values outside the loop may point to that. After a collection the loop may make bytes in proportion
// to the collection's work, so time stays linear and memory in proportion to the data in use.
class LoopCollector {
 public:
  explicit LoopCollector(ObjectHeap& heap);

  bool is_due() const { return heap_.bytes_made_ != bytes_made_ && has_made_enough(); }
  // `variables` are all the values that pass from one trip to the next, or out of the loop.
  void collect(std::span<const TensorView* const> variables);

 private:
  bool has_made_enough() const;
  std::vector<HeapObject*> mark_targets(Marks& marks);
  void free_unless(absl::FunctionRef<bool(ObjectHeap::Entry&)> stays);

  ObjectHeap& heap_;
  size_t first_entry_;
  size_t first_change_;
  // As of the last collection.
  size_t bytes_made_;
  size_t allowance_;
};

}  // namespace graphmill
