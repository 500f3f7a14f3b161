// A sequence of tensors, which a handle points to while a graph runs.
#pragma once

#include <unordered_map>

#include "ir/object_heap.h"
#include "ir/tensor_type.h"

namespace graphmill {

// A copy is a new version that costs O(1). Versions share one store, in which each element keeps its history,
// so an old version reads what it always did. Only a write to a version that is not the newest copies.
// A collection drops the history that no remaining version reads.
class Sequence : public HeapObject {
 public:
  int64_t size() const { return version_.size; }
  // New elements are unset.
  void resize(int64_t size, ObjectHeap& heap);
  // Null for an element that is unset. Fails on an index out of range.
  const Tensor* find(int64_t index) const;
  // Fails on an index out of range, and on a tensor that contradicts `element_type`.
  void set(int64_t index, Tensor element, ObjectHeap& heap);
  // The shape of the zeros that an unset element reads as, given what the reader knows of it.
  Shape shape_of_unset(std::optional<int64_t> index, const std::optional<Dims>& wanted) const;

  void mark_handles(Marks& marks) const override;
  void mark_strings(Marks& marks) override;

  // Constant or unknown sizes.
  TensorType element_type;
  // Ops change it and make no versions, so it keeps no history.
  bool is_mutable = false;
  // A write beyond the end extends it.
  bool grows = false;
  // Unset elements take their open sizes from the last one written.
  bool infers_shape = true;
  // Negative for none.
  int64_t size_limit = -1;
  // Set for a gradient, where writes add up and unset elements have the shapes of the forward ones.
  const Sequence* forward = nullptr;
  std::map<std::string, Sequence*> gradients;

 private:
  struct Entry {
    int64_t version = 0;
    std::optional<Tensor> element;
  };
  struct Store;
  // A reader of a store, which has them all in a list.
  struct Version {
    Version();
    Version(const Version& other);
    Version& operator=(const Version&) = delete;
    ~Version() { leave(); }

    void join(std::shared_ptr<Store> other);
    void leave() const;

    std::shared_ptr<Store> store;
    int64_t number = 0;
    int64_t size = 0;
    Version* previous = nullptr;
    Version* next = nullptr;
  };
  struct Store {
    // Says how many of the remaining readers and entries it has visited.
    size_t drop_unread_history();

    // Oldest first.
    std::unordered_map<int64_t, absl::InlinedVector<Entry, 1>> histories;
    int64_t newest_version = 0;
    // No index from here on has a history.
    int64_t extent = 0;
    Version* first_reader = nullptr;
    // Whether some history may have more than one entry.
    bool has_overwrites = false;
  };

  void require_index(int64_t index) const;
  const Tensor* element_in(std::span<const Entry> history) const;
  void record(int64_t index, std::optional<Tensor> element, ObjectHeap& heap);

  Version version_;
  std::optional<Shape> last_shape_;
};

// What both say about one shape. Fails if they contradict each other.
std::optional<Dims> merge_element_shapes(std::optional<Dims> first, const std::optional<Dims>& second);

}  // namespace graphmill
