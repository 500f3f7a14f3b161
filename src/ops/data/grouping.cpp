#include "ops/data/grouping.h"

#include <algorithm>

#include "ops/data/archive.h"
#include "ops/data/pipeline.h"

namespace graphmill {
namespace data {
namespace {

class GroupCursor final : public Cursor {
 public:
  GroupCursor(Dataset& dataset, Pipeline& pipeline)
      : pipeline_(pipeline),
        input_(dataset.dataset_at(0), pipeline),
        functions_(dataset.attributes.as<DatasetAttributes>().graphs) {
    if (functions_.size() != captures_.size())
      fail(ErrorKind::bad_model, "a GroupDataset needs three functions");
    std::span<const Tensor> rest = std::span(dataset.inputs).subspan(3);
    for (const size_t function : {key_function, reducing_function}) {
      const size_t count = dataset.integer_at(1 + function, "a number of captures", 0);
      if (count > rest.size()) fail(ErrorKind::bad_model, "a GroupDataset lacks some of its captures");
      captures_[function] = rest.first(count);
      rest = rest.subspan(count);
    }
    captures_[size_function] = rest;
  }

  bool next(Element& element) override {
    while (!reduced_ || !reduced_->reader.next(element)) {
      reduced_ = nullptr;
      const auto group = next_group();
      if (group == groups_.end()) return false;
      const int64_t key = group->first;
      reduced_ = reduce(key, std::move(groups_.extract(group).mapped()));
    }
    return true;
  }

  // The dataset of a group is made again, from its elements and with the random numbers that it had.
  void transfer(Archive& archive) override {
    input_.transfer(archive);
    transfer_by_key(sizes_, archive, [&](int64_t& size) { archive.count(size); });
    transfer_by_key(groups_, archive, [&](Group& group) { transfer_group(group, archive); });
    if (!archive.holds(reduced_ != nullptr)) return;
    if (reads_variables(*functions_[reducing_function]))
      fail(ErrorKind::unsupported, "a position inside a dataset made from variables cannot be saved");
    int64_t key = reduced_ ? reduced_->key : 0;
    Group group = reduced_ ? reduced_->group : Group();
    Pipeline::Counters counters = reduced_ ? reduced_->counters : Pipeline::Counters();
    archive.number(key);
    transfer_group(group, archive);
    transfer_counters(counters, archive);
    if (!reduced_) {
      pipeline_.set_counters(counters);
      reduced_ = reduce(key, std::move(group));
    }
    transfer_with_memories(reduced_->reader, required_dataset(reduced_->dataset), archive);
  }

 private:
  using Group = std::vector<Element>;

  struct Reduced {
    int64_t key;
    Group group;
    Pipeline::Counters counters;
    Tensor dataset;
    Reader reader;
  };

  static constexpr size_t key_function = 0;
  static constexpr size_t reducing_function = 1;
  static constexpr size_t size_function = 2;

  static Tensor scalar(int64_t value) { return Tensor::from_integers(ElementType::int64, {}, {value}); }

  static void transfer_group(Group& group, Archive& archive) {
    archive.elements(group);
    archive.require(!group.empty());
  }

  template <typename Item, typename Transfer>
  static void transfer_by_key(std::map<int64_t, Item>& items, Archive& archive, const Transfer& transfer) {
    std::vector<std::pair<int64_t, Item>> entries(items.begin(), items.end());
    entries.resize(archive.length(entries.size()));
    for (auto& [key, item] : entries) {
      archive.number(key);
      transfer(item);
    }
    if (archive.is_restoring()) items = {entries.begin(), entries.end()};
  }

  Tensor call(size_t function, const Element& arguments) {
    const Element results = pipeline_.call(functions_[function], arguments, captures_[function]);
    if (results.size() != 1)
      fail(ErrorKind::bad_model, "each function of a GroupDataset must give one result");
    return results.front();
  }

  int64_t call_for_integer(size_t function, const Element& arguments) {
    const Tensor result = call(function, arguments);
    if (result.type != ElementType::int64 || result.size() != 1)
      fail(ErrorKind::bad_model, "the key and the size of a group must each be one int64");
    return result.integer_at(0);
  }

  int64_t size_for(int64_t key) {
    if (!sizes_.contains(key)) {
      const int64_t size = call_for_integer(size_function, {scalar(key)});
      if (size < 1) fail(ErrorKind::bad_input, "the size of a group must be at least 1, but is {}", size);
      sizes_[key] = size;
    }
    return sizes_[key];
  }

  // The first to fill up. Once the input has ended, the others follow in the order of their keys.
  std::map<int64_t, Group>::iterator next_group() {
    for (Element element; input_.next(element);) {
      const int64_t key = call_for_integer(key_function, element);
      const int64_t size = size_for(key);
      const auto group = groups_.try_emplace(key).first;
      group->second.push_back(std::exchange(element, {}));
      if (std::ssize(group->second) >= size) return group;
    }
    return groups_.begin();
  }

  std::unique_ptr<Reduced> reduce(int64_t key, Group group) {
    const size_t width = group.front().size();
    std::vector<Tensor> components;
    for (const Element& element : group) {
      if (element.size() != width)
        fail(ErrorKind::bad_model, "the elements of a group differ in their number of components");
      std::ranges::copy(element, std::back_inserter(components));
    }
    Pipeline::Counters counters = pipeline_.counters();
    const Tensor dataset =
        call(reducing_function, {scalar(key), make_list(std::move(components), width)->handle()});
    Reader reader(required_dataset(dataset), pipeline_);
    return std::make_unique<Reduced>(
        Reduced{key, std::move(group), std::move(counters), dataset, std::move(reader)});
  }

  Pipeline& pipeline_;
  Reader input_;
  const std::vector<Subgraph>& functions_;
  std::array<std::span<const Tensor>, 3> captures_;
  std::map<int64_t, int64_t> sizes_;
  // None is empty.
  std::map<int64_t, Group> groups_;
  std::unique_ptr<Reduced> reduced_;
};

}  // namespace
}  // namespace data

constinit const Op ops::group_dataset =
    data::dataset_op<group_dataset, data::GroupCursor>("GroupDataset", 3, any_number);

}  // namespace graphmill
