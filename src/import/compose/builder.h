// The pieces from which the importers of all formats compose the ops that Graphmill does not have as such.
#pragma once

#include "ir/graph.h"

namespace graphmill::compose {

// Refers to an importer's context for one node, through which new nodes get their source's name.
class Builder {
 public:
  template <typename Context>
    requires(!std::is_same_v<std::remove_const_t<Context>, Builder>)
  Builder(Context& context)  // NOLINT(google-explicit-constructor)
      : context_(&context),
        add_([](void* self, const Op& op, std::vector<Value*> inputs, Attributes attributes) {
          return static_cast<Context*>(self)->add(op, std::move(inputs), std::move(attributes));
        }) {}

  Value* add(const Op& op, std::vector<Value*> inputs, Attributes attributes = {}) const {
    return add_(context_, op, std::move(inputs), std::move(attributes));
  }
  Value* constant(Tensor tensor) const {
    return add(ops::constant, {}, ConstantAttributes{std::move(tensor)});
  }

 private:
  void* context_;
  Value* (*add_)(void*, const Op&, std::vector<Value*>, Attributes);
};

inline ElementType element_of(const Value* value) {
  return value->type().element;
}
// Refuses a value whose rank is unknown.
int rank_of(const Value* value);
// first, first + 1 and so on, below the limit.
Shape counting(int64_t first, int64_t limit);

// A constant with the element type of `like`.
Value* scalar(Builder node, double value, const Value* like);
// A constant int64 vector.
Value* list(Builder node, const Shape& values);
// Adds nothing where the type is already right.
Value* cast(Builder node, Value* x, ElementType to);

// A vector of one element.
Value* size_on(Builder node, Value* x, int64_t axis);
// The product of the sizes on the axes, as a vector of one element.
Value* size_over(Builder node, Value* x, const Shape& axes);
// To the concatenation of the vectors, in which zero means zero.
Value* reshape(Builder node, Value* x, std::vector<Value*> sizes);
Value* transpose(Builder node, Value* x, Shape permutation);

// As NumPy's. Only an operand with an ellipsis needs a known rank.
Value* einsum(Builder node, std::string equation, const std::vector<Value*>& inputs);

}  // namespace graphmill::compose
