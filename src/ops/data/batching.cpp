// Datasets that put elements together, and take them apart.
#include <algorithm>
#include <cstring>
#include <deque>

#include "ops/data/archive.h"
#include "ops/data/recorder.h"

namespace graphmill {
namespace data {
namespace {

// Copies a tensor into the corner of a block of the given shape.
void copy_into_corner(const Tensor& item, std::byte* block, const Shape& shape) {
  if (item.size() == 0) return;
  if (item.shape == shape) {
    std::memcpy(block, item.data, item.bytes());
    return;
  }
  const size_t element_bytes = size_of(item.type);
  const size_t line_bytes = item.shape.back() * element_bytes;
  const Shape strides = strides_of(shape);
  const int64_t lines = item.size() / item.shape.back();
  for (int64_t line = 0; line < lines; ++line) {
    int64_t offset = 0;
    int64_t rest = line;
    for (int axis = item.rank() - 2; axis >= 0; --axis) {
      offset += rest % item.shape[axis] * strides[axis];
      rest /= item.shape[axis];
    }
    std::memcpy(block + (offset * element_bytes), item.as<std::byte>() + (line * line_bytes), line_bytes);
  }
}

class BatchCursor final : public Cursor {
 public:
  BatchCursor(Dataset& dataset, Pipeline& pipeline)
      : input_(dataset.dataset_at(0), pipeline),
        size_(dataset.integer_at(1, "the batch size", 1)),
        drops_remainder_(dataset.integer_at(2, "the choice to drop the remainder") != 0),
        padding_(std::span(dataset.inputs).subspan(3)),
        is_fused_(padding_.empty() && dataset.dataset_at(0).op == &ops::map_dataset) {}

  bool next(Element& element) override {
    items_.clear();
    while (std::ssize(items_) < size_ && next_item(element)) {
      if (!items_.empty() && element.size() != items_.front().size())
        fail(ErrorKind::bad_model, "the elements of a batch differ in their number of components");
      items_.push_back(std::exchange(element, {}));
    }
    if (items_.empty() || (drops_remainder_ && std::ssize(items_) < size_)) return false;
    element.resize(items_.front().size());
    if (!padding_.empty() && padding_.size() != 2 * element.size())
      fail(ErrorKind::bad_model, "padding needs a shape and a value for each of {} components",
           element.size());
    for (size_t component = 0; component < element.size(); ++component) element[component] = stack(component);
    return true;
  }
  void transfer(Archive& archive) override { input_.transfer(archive); }

 private:
  bool next_item(Element& element) {
    try {
      return input_.next(element);
    } catch (const Error& error) {
      if (is_fused_ && is_about_element(error)) skip(size_ - std::ssize(items_) - 1);
      throw;
    }
  }

  void skip(int64_t count) {
    for (Element unused; count > 0; --count) {
      try {
        if (!input_.next(unused)) return;
      } catch (const Error& error) {
        if (!is_about_element(error)) throw;
      }
    }
  }

  Shape common_shape(size_t component) const {
    const Shape& shape = items_.front()[component].shape;
    for (const Element& item : items_) {
      if (item[component].shape == shape) continue;
      fail(ErrorKind::bad_input, "component {} has the shapes {} and {} in one batch", component,
           to_string(shape), to_string(item[component].shape));
    }
    return shape;
  }

  // A negative size stands for the largest in the batch.
  Shape padded_shape(size_t component) const {
    const Tensor& sizes = padding_[component];
    if (!is_integer(sizes.type)) fail(ErrorKind::bad_model, "a padded shape must be integers");
    Shape wanted(sizes.size());
    for (size_t axis = 0; axis < wanted.size(); ++axis) wanted[axis] = sizes.integer_at(axis);
    Shape shape = wanted;
    const auto has_room = [](int64_t size, int64_t room) { return room < 0 || size <= room; };
    for (const Element& item : items_) {
      const Shape& found = item[component].shape;
      if (!std::ranges::equal(found, wanted, has_room)) {
        fail(ErrorKind::bad_input, "component {} has the shape {}, which cannot be padded to {}", component,
             to_string(found), to_string(wanted));
      }
      for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] = std::max(shape[axis], found[axis]);
    }
    return shape;
  }

  void fill_with_padding(const Tensor& batch, size_t component) const {
    const Tensor& value = padding_[(padding_.size() / 2) + component];
    if (value.type != batch.type || value.size() != 1)
      fail(ErrorKind::bad_model, "the padding of component {} must be one {}", component,
           name_of(batch.type));
    const size_t bytes = batch.bytes();
    const size_t step = value.bytes();
    for (size_t offset = 0; offset < bytes; offset += step)
      std::memcpy(batch.as<std::byte>() + offset, value.data, step);
  }

  Tensor stack(size_t component) const {
    const ElementType type = items_.front()[component].type;
    if (type == ElementType::handle) fail(ErrorKind::unsupported, "datasets cannot be batched");
    const Shape item_shape = padding_.empty() ? common_shape(component) : padded_shape(component);
    Shape shape = item_shape;
    shape.insert(shape.begin(), std::ssize(items_));
    const Tensor batch = Tensor::uninitialised(type, shape);
    if (!padding_.empty()) fill_with_padding(batch, component);
    const size_t item_bytes = batch.bytes() / items_.size();
    for (size_t row = 0; row < items_.size(); ++row) {
      const Tensor& item = items_[row][component];
      if (item.type != type) fail(ErrorKind::bad_model, "component {} has two types in one batch", component);
      copy_into_corner(item, batch.as<std::byte>() + (row * item_bytes), item_shape);
    }
    // The strings still belong to the items.
    return type == ElementType::string ? Tensor::copy_of(batch) : batch;
  }

  Reader input_;
  int64_t size_;
  bool drops_remainder_;
  std::span<const Tensor> padding_;
  // TensorFlow makes one stage of a map and a batch, in which an error costs the whole batch.
  bool is_fused_;
  std::vector<Element> items_;
};

class UnbatchCursor final : public Cursor {
 public:
  UnbatchCursor(Dataset& dataset, Pipeline& pipeline) : input_(dataset.dataset_at(0), pipeline) {}

  bool next(Element& element) override {
    while (rows_left_ == 0) {
      if (!input_.next(batch_)) return false;
      rows_left_ = row_count(batch_.element);
    }
    element.clear();
    for (const Tensor& component : batch_.element)
      element.push_back(row_of(component, component.shape[0] - rows_left_));
    --rows_left_;
    return true;
  }

  void transfer(Archive& archive) override {
    if (!archive.holds(rows_left_ > 0)) return input_.transfer_held(archive, {});
    input_.transfer_held(archive, {&batch_});
    archive.count(rows_left_, row_count(batch_.element));
  }

  void transfer_version_1(Archive& archive) override {
    input_.reader().transfer(archive);
    if (!archive.holds(rows_left_ > 0)) return;
    archive.element(batch_.element);
    archive.count(rows_left_, row_count(batch_.element));
    if (archive.is_restoring()) input_.inherit({&batch_});
  }

 private:
  Recorder input_;
  Outcome batch_;
  int64_t rows_left_ = 0;
};

class WindowCursor final : public Cursor {
 public:
  WindowCursor(Dataset& dataset, Pipeline& pipeline)
      : input_(dataset.dataset_at(0), pipeline),
        shift_(dataset.integer_at(2, "the shift", 1)),
        stride_(dataset.integer_at(3, "the stride", 1)),
        drops_remainder_(dataset.integer_at(4, "the choice to drop the remainder") != 0) {
    if (__builtin_mul_overflow(dataset.integer_at(1, "the size", 1) - 1, stride_, &last_)) last_ = INT64_MAX;
  }

  bool next(Element& element) override {
    Outcome incoming;
    for (; passed_over_ > 0; --passed_over_) {
      if (!held_.empty()) {
        held_.pop_front();
      } else if (!input_.next(incoming)) {
        return false;
      }
    }
    while (std::ssize(held_) <= last_ && input_.next(incoming)) held_.push_back(std::exchange(incoming, {}));
    if (held_.empty() || (drops_remainder_ && std::ssize(held_) <= last_)) return false;
    passed_over_ = shift_;
    element.resize(held_.front().element.size());
    for (size_t component = 0; component < element.size(); ++component) {
      std::vector<Tensor> items;
      for (size_t index = 0; index < held_.size(); index += stride_) {
        if (held_[index].element.size() != element.size())
          fail(ErrorKind::bad_model, "the elements of a window differ in their number of components");
        items.push_back(held_[index].element[component]);
      }
      element[component] = make_list(std::move(items))->handle();
    }
    return true;
  }

  void transfer(Archive& archive) override {
    archive.count(passed_over_, shift_);
    held_.resize(archive.length(held_.size()));
    input_.transfer_held(archive, held());
  }

  void transfer_version_1(Archive& archive) override {
    input_.reader().transfer(archive);
    archive.count(passed_over_, shift_);
    held_.resize(archive.length(held_.size()));
    for (Outcome& outcome : held_) archive.element(outcome.element);
    if (archive.is_restoring()) input_.inherit(held());
  }

 private:
  std::vector<Outcome*> held() {
    std::vector<Outcome*> outcomes;
    outcomes.reserve(held_.size());
    for (Outcome& outcome : held_) outcomes.push_back(&outcome);
    return outcomes;
  }

  Recorder input_;
  int64_t shift_;
  int64_t stride_;
  bool drops_remainder_;
  // Where a whole window's last element lies among those held.
  int64_t last_ = 0;
  int64_t passed_over_ = 0;
  std::deque<Outcome> held_;
};

}  // namespace
}  // namespace data

using data::dataset_op;

constinit const Op ops::batch_dataset = dataset_op<batch_dataset, data::BatchCursor>(
    {.name = "BatchDataset",
     .summary = "Stacks elements. Padding is a shape for each component, then a value for each.",
     .inputs = "dataset, size, drops_remainder, padding..."});
constinit const Op ops::unbatch_dataset = dataset_op<unbatch_dataset, data::UnbatchCursor>(
    {.name = "UnbatchDataset", .summary = "The rows of each element.", .inputs = "dataset"});
constinit const Op ops::window_dataset = dataset_op<window_dataset, data::WindowCursor>(
    {.name = "WindowDataset",
     .summary = "Windows of elements, whose components are datasets.",
     .inputs = "dataset, size, shift, stride, drops_remainder"});

}  // namespace graphmill
