// A position in a dataset, which outlives runs: State::named<Iterator>(name).
#pragma once

#include <optional>

#include "ir/resources.h"

namespace graphmill {

namespace data {
struct Dataset;
class Supply;
// One tensor for each component. Each owns its elements.
using Element = absl::InlinedVector<Tensor, 2>;
}  // namespace data

// Any thread may call any method.
class Iterator : public HandleTarget {
 public:
  Iterator();
  ~Iterator() override;

  // Whether there is a position to save.
  bool is_initialised();
  // Numeric tensors from which the elements still to come follow, given the dataset. They hold none of its
  // data, but for rows of a position of version 1 that earlier values of variables went into. Empty for a
  // position of version 1 that has no dataset to be converted with.
  std::vector<Tensor> save_position();
  // What the user should know about the position that was last saved. Usually empty.
  std::string_view position_warning();
  // Fails, and changes nothing, if the position is not one of this dataset and its data. An iterator that has
  // no dataset yet takes the position, and checks it, when it gets one. The next read fills the buffers
  // again, and fails if that shows that the data has changed.
  void restore_position(std::span<const Tensor> position);

  // Starts at the dataset's first element, with the run's rights. Its State must outlive any further call.
  // Unseeded functions draw other numbers for each `start`.
  void initialise(std::shared_ptr<data::Dataset> dataset, const Resources& run, std::uint64_t start = 0);
  // Null before that.
  std::shared_ptr<data::Dataset> dataset();
  // Nothing at the end of the data.
  std::optional<data::Element> next(const Resources& resources);
  // The shapes of what `next` will give. An error that it would meet is raised here instead.
  std::optional<std::vector<Shape>> peek_shapes(const Resources& resources);

 private:
  data::Element& peek(const Resources& resources);
  void restore(const data::Dataset& dataset, std::span<const Tensor> position, const FileLocator& files);

  std::mutex mutex_;
  std::unique_ptr<data::Supply> supply_;
  State* model_ = nullptr;
  std::shared_ptr<ReadingRights> rights_;
  std::vector<Tensor> waiting_position_;
};

}  // namespace graphmill
