// Tensors and their descriptions on their way across the C interface.
#pragma once

#include "c_api/boundary.h"

// NOLINTNEXTLINE(readability-identifier-naming): the C interface declares it.
struct graphmill_list {
  // Holds what `view` points to.
  struct Entry {
    std::string name;
    graphmill::Tensor tensor;
    std::vector<graphmill_string> strings;
    std::vector<std::string> symbols;
    std::vector<const char*> symbol_pointers;
    graphmill_tensor view{};
  };

  void add(std::string name, graphmill::Tensor tensor);
  void describe(std::string name, const graphmill::TensorType& type);
  // Fails on an entry that is only a description.
  graphmill::NamedTensors tensors() const;

  std::vector<std::unique_ptr<Entry>> entries;
};

namespace graphmill::c_api {

std::unique_ptr<graphmill_list> list_of(NamedTensors tensors);
std::unique_ptr<graphmill_list> descriptions_of(std::span<const NamedType> types);

std::string name_in(const graphmill_tensor& tensor);
// Shares the caller's elements, except for strings, and booleans that are not 0 or 1.
Tensor borrow(const graphmill_tensor& tensor);
// For memory that is to be written, whatever it holds.
Tensor borrow_buffer(const graphmill_tensor& tensor);
NamedTensors borrow_all(const graphmill_tensor* tensors, size_t count, std::string_view argument,
                        Tensor (*take)(const graphmill_tensor&) = borrow);
// `dim_named` turns each of the description's symbols into a size.
TensorType type_in(const graphmill_tensor& description, absl::FunctionRef<Dim(std::string_view)> dim_named);

}  // namespace graphmill::c_api
