#include "ops/sequence_store.h"

#include <algorithm>

#include "ops/type_rules.h"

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

void Sequence::require_index(int64_t index) const {
  if (index < 0 || index >= size_)
    fail(ErrorKind::bad_input, "index {} is out of range for a sequence of {} elements", index, size_);
}

const Tensor* Sequence::element_in(std::span<const Entry> history) const {
  const auto later = std::ranges::upper_bound(history, version_, {}, &Entry::version);
  return later != history.begin() && later[-1].element ? &*later[-1].element : nullptr;
}

const Tensor* Sequence::find(int64_t index) const {
  require_index(index);
  const auto found = store_->histories.find(index);
  return found != store_->histories.end() ? element_in(found->second) : nullptr;
}

void Sequence::record(int64_t index, std::optional<Tensor> element) {
  if (version_ != store_->newest_version) {
    auto own = std::make_shared<Store>();
    own->extent = store_->extent;
    for (const auto& [position, history] : store_->histories) {
      if (const Tensor* kept = element_in(history)) own->histories[position].push_back({0, *kept});
    }
    store_ = std::move(own);
  }
  version_ = ++store_->newest_version;
  store_->extent = std::max(store_->extent, index + 1);
  auto& history = store_->histories[index];
  if (is_mutable) history.clear();
  history.push_back({version_, std::move(element)});
}

void Sequence::resize(int64_t size) {
  if (size < 0) fail(ErrorKind::bad_input, "a sequence cannot have {} elements", size);
  if (size_limit >= 0 && size > size_limit)
    fail(ErrorKind::bad_input, "the sequence is full: it may hold {} elements", size_limit);
  if (size > std::numeric_limits<int32_t>::max())
    fail(ErrorKind::limit, "a sequence of {} elements is beyond 2^31 - 1", size);
  // A mutable sequence frees what it drops. A version leaves that in the store, and hides it on growing
  // again.
  const int64_t end = std::min(is_mutable ? size_ : size, store_->extent);
  for (int64_t index = is_mutable ? size : size_; index < end; ++index) {
    if (store_->histories.contains(index)) record(index, std::nullopt);
  }
  size_ = size;
}

void Sequence::set(int64_t index, Tensor element) {
  require_index(index);
  if (element.type != element_type.element || !fits(element.shape, element_type.shape)) {
    fail(ErrorKind::bad_input, "a sequence of {} cannot hold {}{}", to_string(element_type),
         name_of(element.type), to_string(element.shape));
  }
  last_shape_ = element.shape;
  record(index, std::move(element));
}

Shape Sequence::shape_of_unset(std::optional<int64_t> index, const std::optional<Dims>& wanted) const {
  for (const Sequence* source = forward; index && source != nullptr; source = source->forward) {
    const Tensor* element = *index < source->size_ ? source->find(*index) : nullptr;
    if (element != nullptr) return element->shape;
  }
  std::optional<Dims> shape = merge_element_shapes(element_type.shape, wanted);
  if (last_shape_ && (!shape || !all_known(*shape))) {
    if (!shape || shape->size() != last_shape_->size())
      shape = merge_element_shapes(shape, dims_of(*last_shape_));
    for (size_t axis = 0; axis < shape->size(); ++axis) {
      if (!(*shape)[axis].is_known()) (*shape)[axis] = (*last_shape_)[axis];
    }
  }
  const std::optional<Shape> sizes = shape ? constants_of(*shape) : std::nullopt;
  if (!sizes) {
    fail(ErrorKind::bad_input,
         "nothing has been written to the sequence, and its elements are only known as {}",
         to_string(TensorType{element_type.element, shape}));
  }
  return *sizes;
}

}  // namespace graphmill
