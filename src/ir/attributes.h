// An op's attributes are a plain struct with defaults and a `visit` that lists its fields by name. The text
// form and the comparison of nodes are built on that list.
#pragma once

#include <initializer_list>
#include <typeinfo>

#include "base/error.h"
#include "ir/tensor_type.h"

namespace graphmill {

class Graph;

// Never changed once a node has it. Its Input and Output nodes, in order, are its parameters and results.
using Subgraph = std::shared_ptr<const Graph>;

class AttributeVisitor {
 public:
  virtual ~AttributeVisitor() = default;

  virtual void field(std::string_view name, bool& value) = 0;
  virtual void field(std::string_view name, int64_t& value) = 0;
  virtual void field(std::string_view name, float& value) = 0;
  virtual void field(std::string_view name, std::string& value) = 0;
  virtual void field(std::string_view name, Shape& value) = 0;
  virtual void field(std::string_view name, Dims& value) = 0;
  virtual void field(std::string_view name, ElementType& value) = 0;
  virtual void field(std::string_view name, TensorType& value) = 0;
  virtual void field(std::string_view name, Tensor& value) = 0;
  virtual void field(std::string_view /*name*/, std::vector<Subgraph>& /*value*/) {}

  // A list, as the fields "name" for its length, then "name0", "name1" and so on.
  template <typename Item>
  void list(std::string_view name, std::vector<Item>& items) {
    items.resize(list_length(name, items.size()));
    for (size_t index = 0; index < items.size(); ++index)
      field(std::string(name) + std::to_string(index), items[index]);
  }

  // An enumeration, with the names of its values in order.
  template <typename Enum>
  void choice(std::string_view name, Enum& value, std::initializer_list<std::string_view> names) {
    value = static_cast<Enum>(choose(name, static_cast<size_t>(value), {names.begin(), names.size()}));
  }

 protected:
  virtual size_t choose(std::string_view name, size_t index, std::span<const std::string_view> names) = 0;

 private:
  size_t list_length(std::string_view name, size_t present) {
    constexpr int64_t max_items = 4096;
    auto length = static_cast<int64_t>(present);
    field(name, length);
    if (length < 0 || length > max_items)
      fail(ErrorKind::limit, "the list '{}' has {} items, and the limit is {}", name, length, max_items);
    return length;
  }
};

// Holds any attribute struct, or none. Immutable, so copies are cheap.
class Attributes {
 public:
  Attributes() = default;
  template <typename Fields>
    requires requires(Fields fields, AttributeVisitor& visitor) { fields.visit(visitor); }
  Attributes(Fields fields)  // NOLINT(google-explicit-constructor)
      : fields_(std::make_shared<const Fields>(std::move(fields))),
        type_(&typeid(Fields)),
        visit_([](const void* original, AttributeVisitor& visitor) {
          Fields copy = *static_cast<const Fields*>(original);
          copy.visit(visitor);
          return Attributes(std::move(copy));
        }) {}

  template <typename Fields>
  const Fields& as() const {
    GRAPHMILL_ASSERT(*type_ == typeid(Fields));
    return *static_cast<const Fields*>(fields_.get());
  }
  bool empty() const { return !fields_; }
  const std::type_info& type() const { return *type_; }
  // Visits a copy of the fields, and returns it with the visitor's changes.
  Attributes visit(AttributeVisitor& visitor) const {
    return fields_ ? visit_(fields_.get(), visitor) : *this;
  }

 private:
  std::shared_ptr<const void> fields_;
  const std::type_info* type_ = &typeid(void);
  Attributes (*visit_)(const void*, AttributeVisitor&) = nullptr;
};

// For Op::default_attributes.
template <typename Fields>
Attributes defaults_of() {
  return Fields{};
}

}  // namespace graphmill
