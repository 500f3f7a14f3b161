#include "ops/sequence/sequence_store.h"

#include <algorithm>

#include "ops/common/type_rules.h"

namespace graphmill {
namespace {

bool fits(const Shape& shape, const std::optional<Dims>& declared) {
  return !declared || std::ranges::equal(shape, *declared,
                                         [](int64_t size, const Dim& dim) { return !differ(size, dim); });
}

}  // namespace

std::optional<Dims> merge_element_shapes(std::optional<Dims> first, const std::optional<Dims>& second) {
  if (!first || !second) return first ? first : second;
  if (!std::ranges::equal(*first, *second, std::not_fn(differ))) {
    fail(ErrorKind::bad_input, "the elements cannot have both the shapes {} and {}", to_string(*first),
         to_string(*second));
  }
  for (size_t axis = 0; axis < first->size(); ++axis) {
    (*first)[axis] = require_equal((*first)[axis], (*second)[axis], "a size of the elements");
  }
  return first;
}

Sequence::Version::Version() {
  join(std::make_shared<Store>());
}

Sequence::Version::Version(const Version& other) : number(other.number), size(other.size) {
  join(other.store);
}

void Sequence::Version::join(std::shared_ptr<Store> other) {
  store = std::move(other);
  previous = nullptr;
  next = std::exchange(store->first_reader, this);
  if (next != nullptr) next->previous = this;
}

void Sequence::Version::leave() const {
  (previous != nullptr ? previous->next : store->first_reader) = next;
  if (next != nullptr) next->previous = previous;
}

size_t Sequence::Store::drop_unread_history() {
  std::vector<int64_t> readers;
  int64_t longest = 0;
  for (const Version* reader = first_reader; reader != nullptr; reader = reader->next) {
    readers.push_back(reader->number);
    longest = std::max(longest, reader->size);
  }
  // A list that is only appended to has nothing to drop, and may be long.
  if (!has_overwrites && extent <= longest) return readers.size();
  has_overwrites = false;
  extent = std::min(extent, longest);
  std::ranges::sort(readers);
  std::erase_if(histories, [&](const auto& item) { return item.first >= longest; });
  size_t entries = 0;
  for (auto& [index, history] : histories) {
    size_t count = 0;
    for (size_t position = 0; position < history.size(); ++position) {
      const auto reader = std::ranges::lower_bound(readers, history[position].version);
      const bool is_last = position + 1 == history.size();
      if (reader == readers.end() || (!is_last && *reader >= history[position + 1].version)) continue;
      if (count != position) history[count] = std::move(history[position]);
      ++count;
    }
    history.resize(count);
    has_overwrites = has_overwrites || count > 1;
    if (count < history.capacity() / 2) history.shrink_to_fit();
    entries += std::max<size_t>(count, 1);
  }
  return readers.size() + entries;
}

void Sequence::require_index(int64_t index) const {
  if (index < 0 || index >= version_.size)
    fail(ErrorKind::bad_input, "index {} is out of range for a sequence of {} elements", index,
         version_.size);
}

const Tensor* Sequence::element_in(std::span<const Entry> history) const {
  const auto later = std::ranges::upper_bound(history, version_.number, {}, &Entry::version);
  return later != history.begin() && later[-1].element ? &*later[-1].element : nullptr;
}

const Tensor* Sequence::find(int64_t index) const {
  require_index(index);
  const auto found = version_.store->histories.find(index);
  return found != version_.store->histories.end() ? element_in(found->second) : nullptr;
}

void Sequence::record(int64_t index, std::optional<Tensor> element, ObjectHeap& heap) {
  if (version_.number != version_.store->newest_version) {
    auto own = std::make_shared<Store>();
    own->extent = version_.store->extent;
    for (const auto& [position, history] : version_.store->histories) {
      if (const Tensor* seen = element_in(history)) own->histories[position].push_back({0, *seen});
    }
    heap.note_growth(own->histories.size() * sizeof(Entry));
    version_.leave();
    version_.join(std::move(own));
  }
  Store& store = *version_.store;
  version_.number = ++store.newest_version;
  store.extent = std::max(store.extent, index + 1);
  heap.note_growth(sizeof(Entry) + (element ? block_cost(element->bytes()) : 0));
  auto& history = store.histories[index];
  if (is_mutable) history.clear();
  store.has_overwrites = store.has_overwrites || !history.empty();
  history.push_back({version_.number, std::move(element)});
}

void Sequence::mark_handles(Marks& marks) const {
  marks.add(static_cast<const HandleTarget*>(forward));
  for (const auto& [source, gradient] : gradients) marks.add(static_cast<const HandleTarget*>(gradient));
  if (element_type.element != ElementType::handle) return;
  marks.count_work(version_.store->histories.size());
  for (const auto& [index, history] : version_.store->histories) {
    if (const Tensor* element = index < size() ? element_in(history) : nullptr) marks.add_elements(*element);
  }
}

void Sequence::mark_strings(Marks& marks) {
  // Once for all the versions.
  Store& store = *version_.store;
  if (!marks.is_first_visit(&store)) return;
  marks.count_work(store.drop_unread_history());
  if (element_type.element != ElementType::string) return;
  marks.count_work(store.histories.size());
  for (const auto& [index, history] : store.histories) {
    for (const Entry& entry : history) {
      if (entry.element) marks.add_elements(*entry.element);
    }
  }
}

void Sequence::resize(int64_t size, ObjectHeap& heap) {
  if (size < 0) fail(ErrorKind::bad_input, "a sequence cannot have {} elements", size);
  if (size_limit >= 0 && size > size_limit)
    fail(ErrorKind::bad_input, "the sequence is full: it may hold {} elements", size_limit);
  if (size > std::numeric_limits<int32_t>::max())
    fail(ErrorKind::limit, "a sequence of {} elements is beyond 2^31 - 1", size);
  // A mutable sequence frees what it drops. A version leaves that in the store, and hides it on growing
  // again.
  const int64_t end = std::min(is_mutable ? version_.size : size, version_.store->extent);
  for (int64_t index = is_mutable ? size : version_.size; index < end; ++index) {
    if (version_.store->histories.contains(index)) record(index, std::nullopt, heap);
  }
  version_.size = size;
}

void Sequence::set(int64_t index, Tensor element, ObjectHeap& heap) {
  require_index(index);
  if (element.type != element_type.element || !fits(element.shape, element_type.shape)) {
    fail(ErrorKind::bad_input, "a sequence of {} cannot hold {}{}", to_string(element_type),
         name_of(element.type), to_string(element.shape));
  }
  last_shape_ = element.shape;
  const bool has_pointers = element.type == ElementType::string || element.type == ElementType::handle;
  if (is_mutable && has_pointers) heap.note_change(*this);
  record(index, std::move(element), heap);
}

Shape Sequence::shape_of_unset(std::optional<int64_t> index, const std::optional<Dims>& wanted) const {
  for (const Sequence* source = forward; index && source != nullptr; source = source->forward) {
    const Tensor* element = *index < source->version_.size ? source->find(*index) : nullptr;
    if (element != nullptr) return element->shape;
  }
  std::optional<Dims> shape = merge_element_shapes(element_type.shape, wanted);
  if (infers_shape && last_shape_ && (!shape || !all_known(*shape))) {
    if (!shape || shape->size() != last_shape_->size())
      shape = merge_element_shapes(shape, dims_of(*last_shape_));
    for (size_t axis = 0; axis < shape->size(); ++axis) {
      if (!(*shape)[axis].is_known()) (*shape)[axis] = (*last_shape_)[axis];
    }
  }
  const std::optional<Shape> sizes = shape ? constants_of(*shape) : std::nullopt;
  if (!sizes) {
    fail(ErrorKind::bad_input,
         "nothing has been written {} the sequence, and its elements are only known as {}",
         last_shape_ ? "to that place in" : "to", to_string(TensorType{element_type.element, shape}));
  }
  return *sizes;
}

}  // namespace graphmill
