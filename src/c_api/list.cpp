#include "c_api/list.h"

#include <algorithm>

#include "api/size_labels.h"
#include "base/booleans.h"

namespace graphmill::c_api {
namespace {

constexpr int highest_rank = 64;

static_assert(GRAPHMILL_FLOAT32 == static_cast<int>(ElementType::float32) &&
              GRAPHMILL_STRING == static_cast<int>(ElementType::string));

ElementType element_in(const graphmill_tensor& tensor) {
  const int type = tensor.type;
  if (type < 0 || type > GRAPHMILL_STRING)
    fail(ErrorKind::bad_input, "tensor '{}': {} is no element type", name_in(tensor), type);
  return static_cast<ElementType>(type);
}

std::span<const int64_t> sizes_in(const graphmill_tensor& tensor) {
  if (tensor.rank < 0 || tensor.rank > highest_rank)
    fail(ErrorKind::bad_input, "tensor '{}': the rank is {}, not 0 to {}", name_in(tensor), tensor.rank,
         highest_rank);
  return required_items(tensor.shape, tensor.rank, "shape");
}

graphmill_list::Entry& append(graphmill_list& list, std::string name, Tensor tensor) {
  auto& entry = *list.entries.emplace_back(std::make_unique<graphmill_list::Entry>());
  entry.name = std::move(name);
  entry.tensor = std::move(tensor);
  entry.view = {entry.name.c_str(), static_cast<graphmill_type>(entry.tensor.type), entry.tensor.rank(),
                entry.tensor.shape.data(), entry.tensor.data};
  return entry;
}

void name_sizes(graphmill_list::Entry& entry, std::vector<std::string> symbols) {
  entry.symbols = std::move(symbols);
  for (const std::string& symbol : entry.symbols) entry.symbol_pointers.push_back(symbol.c_str());
  entry.view.symbols = entry.symbol_pointers.data();
}

}  // namespace

std::unique_ptr<graphmill_list> list_of(NamedTensors tensors) {
  auto list = std::make_unique<graphmill_list>();
  for (auto& [name, tensor] : tensors) list->add(std::move(name), std::move(tensor));
  return list;
}

std::unique_ptr<graphmill_list> descriptions_of(std::span<const NamedType> types) {
  auto list = std::make_unique<graphmill_list>();
  for (const auto& [name, type] : types) list->describe(name, type);
  return list;
}

std::string name_in(const graphmill_tensor& tensor) {
  return tensor.name != nullptr ? tensor.name : "";
}

Tensor borrow_buffer(const graphmill_tensor& tensor) {
  const std::span<const int64_t> sizes = sizes_in(tensor);
  const TensorView view{element_in(tensor), Shape(sizes.begin(), sizes.end()), tensor.data};
  if (std::ranges::any_of(sizes, [](int64_t size) { return size < 0; }) ||
      (view.data == nullptr && view.size() > 0))
    fail(ErrorKind::bad_input, "tensor '{}' of shape {} has no elements", name_in(tensor), to_string(sizes));
  if (view.type != ElementType::string) return {view};
  std::vector<std::string> strings;
  for (const auto& [bytes, size] : std::span(view.as<const graphmill_string>(), view.size()))
    strings.emplace_back(required_items(bytes, size, "bytes").data(), size);
  return Tensor::from_strings(view.shape, std::move(strings));
}

Tensor borrow(const graphmill_tensor& tensor) {
  return with_normal_booleans(borrow_buffer(tensor));
}

NamedTensors borrow_all(const graphmill_tensor* tensors, size_t count, std::string_view argument,
                        Tensor (*take)(const graphmill_tensor&)) {
  NamedTensors named;
  named.reserve(count);
  for (const graphmill_tensor& tensor : required_items(tensors, count, argument))
    named.emplace_back(name_in(tensor), take(tensor));
  return named;
}

TensorType type_in(const graphmill_tensor& description, absl::FunctionRef<Dim(std::string_view)> dim_named) {
  TensorType type{element_in(description)};
  if (description.rank == -1) return type;
  Dims& dims = type.shape.emplace();
  for (const int64_t size : sizes_in(description)) {
    const char* symbol = description.symbols != nullptr ? description.symbols[dims.size()] : nullptr;
    const bool is_named = symbol != nullptr && *symbol != '\0';
    if (size >= 0) {
      dims.emplace_back(size);
    } else {
      dims.push_back(is_named ? dim_named(symbol) : Dim::unknown());
    }
  }
  return type;
}

}  // namespace graphmill::c_api

using namespace graphmill;
using namespace graphmill::c_api;

void graphmill_list::add(std::string name, Tensor tensor) {
  Entry& entry = append(*this, std::move(name), std::move(tensor));
  if (entry.tensor.type != ElementType::string) return;
  for (int64_t index = 0; index < entry.tensor.size(); ++index) {
    const std::string_view text = entry.tensor.string_at(index);
    entry.strings.push_back({text.data(), text.size()});
  }
  entry.view.data = entry.strings.data();
}

void graphmill_list::describe(std::string name, const TensorType& type) {
  Shape sizes;
  std::vector<std::string> symbols;
  for (const Dim& dim : type.shape.value_or(Dims{})) {
    sizes.push_back(dim.is_constant() ? dim.value() : -1);
    symbols.push_back(dim.is_constant() || !dim.is_known() ? "" : label_of(dim));
  }
  Entry& entry = append(*this, std::move(name), {{type.element, sizes}});
  name_sizes(entry, std::move(symbols));
  if (!type.shape) entry.view.rank = -1;
}

NamedTensors graphmill_list::tensors() const {
  NamedTensors named;
  for (const std::unique_ptr<Entry>& entry : entries) {
    if (entry->view.data == nullptr) borrow(entry->view);
    named.emplace_back(entry->name, entry->tensor);
  }
  return named;
}

size_t graphmill_list_size(const graphmill_list* list) {
  return list != nullptr ? list->entries.size() : 0;
}

const graphmill_tensor* graphmill_list_at(const graphmill_list* list, size_t index) {
  return index < graphmill_list_size(list) ? &list->entries[index]->view : nullptr;
}

graphmill_status graphmill_list_add(graphmill_list* list, const graphmill_tensor* tensor) {
  return guarded([&] {
    const std::string name = name_in(required(tensor, "tensor"));
    if (tensor->data != nullptr) return required(list, "list").add(name, Tensor::copy_of(borrow(*tensor)));
    required(list, "list").describe(name, type_in(*tensor, Dim::symbol));
  });
}

void graphmill_list_free(graphmill_list* list) {
  delete list;
}
