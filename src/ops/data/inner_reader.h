// Reads the datasets that a function makes from elements, one such dataset at a time.
#pragma once

#include <absl/functional/function_ref.h>

#include "ops/data/surroundings.h"

namespace graphmill::data {

class InnerReader {
 public:
  // Calls the function, and gives the dataset's handle.
  using Make = absl::FunctionRef<Tensor()>;

  // `of_call` are the surroundings of the function.
  InnerReader(Pipeline& pipeline, Surroundings& of_call) : pipeline_(pipeline), of_call_(of_call) {}

  void open(Make make);
  bool next(Element& element) { return reader_->next(element); }

  // Restoring makes the dataset again, in the surroundings that the call had.
  void transfer(Archive& archive, Make make);
  void transfer_version_1(Archive& archive, Make make);

 private:
  Pipeline& pipeline_;
  Surroundings& of_call_;
  Saved before_call_;
  std::uint64_t files_read_in_call_ = 0;
  Tensor dataset_;
  std::optional<Reader> reader_;
  // Made for the first mark, which most datasets do not live to see.
  std::optional<Surroundings> surroundings_;
};

}  // namespace graphmill::data
