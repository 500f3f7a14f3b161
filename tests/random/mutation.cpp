#include "random/mutation.h"

#include <algorithm>

#include "ops/op_set.h"
#include "ops/shape/shape.h"
#include "random/data.h"
#include "random/fields.h"

namespace graphmill::random_graphs {
namespace {

// Changes the field at one position among those that it can change, and counts them.
class FieldMutator final : public IdleVisitor {
 public:
  FieldMutator(Dice& dice, int64_t position) : dice_(dice), position_(position) {}

  using IdleVisitor::field;
  void field(std::string_view /*name*/, bool& value) override { value = value != is_chosen(); }
  void field(std::string_view /*name*/, int64_t& value) override {
    if (is_chosen()) value += dice_.pick({-2, -1, 1, 2});
  }
  void field(std::string_view /*name*/, float& value) override {
    if (is_chosen()) value = dice_.pick({0.F, 1.F, -1.F, 0.25F, 6.F, -value, value * 1.01F});
  }
  void field(std::string_view /*name*/, Shape& value) override {
    if (value.empty() || !is_chosen()) return;
    const int64_t index = dice_.below(value.size());
    if (dice_.percent(50)) {
      value[index] += dice_.pick({-1, 1});
    } else {
      std::swap(value[index], value[dice_.below(value.size())]);
    }
  }
  void field(std::string_view /*name*/, Dims& value) override {
    if (!value.empty() && is_chosen()) dice_.shuffle(value);
  }
  void field(std::string_view /*name*/, ElementType& value) override {
    if (is_chosen()) value = dice_.up_to(ElementType::float64);
  }

  int64_t count = 0;

 private:
  size_t choose(std::string_view /*name*/, size_t index, std::span<const std::string_view> names) override {
    return is_chosen() ? dice_.below(names.size()) : index;
  }
  bool is_chosen() { return count++ == position_; }

  Dice& dice_;
  int64_t position_;
};

Tensor mutated_constant(Builder& builder, const Tensor& tensor) {
  Dice& dice = builder.dice;
  need(is_convertible(tensor.type) && tensor.size() > 0);
  if (dice.percent(30)) {
    Shape shape = tensor.shape;
    const int64_t count = dice.between(1, 3);
    shape.insert(dice.percent(70) ? shape.begin() : shape.end(), count, 1);
    return tensor.reshaped(shape);
  }
  if (is_float(tensor.type) && dice.percent(30)) return random_tensor(dice, tensor.type, tensor.shape, true);
  const Tensor wide = Tensor::copy_of(tensor.converted(ElementType::float64));
  double& element = wide.as<double>()[dice.below(tensor.size())];
  element = is_float(tensor.type) ? dice.pick({-element, element * 1.01, element * 1.0002, 0., -0., 1.})
                                  : element + dice.pick({-1, 1});
  return wide.converted(tensor.type);
}

Value& mutated_input(Builder& builder, Value& input) {
  if (input.constant() != nullptr) return builder.parameter(mutated_constant(builder, *input.constant()));
  // Other integers could be sizes beyond all memory.
  if (!is_float(element_of(input)) || builder.dice.percent(20))
    return builder.add_exactly(ops::identity, {&input}).output();
  return builder.dice.percent(50) ? builder.partner(input)
                                  : builder.operand(element_of(input), shape_of(input));
}

}  // namespace

Node& add_mutant(Builder& builder, const Op& op, std::vector<Value*> inputs, Attributes attributes) {
  Dice& dice = builder.dice;
  need(!inputs.empty());
  if (op.default_attributes != nullptr && dice.percent(50))
    return builder.add_exactly(op, inputs, mutated(dice, op, attributes));
  if (op.is_elementwise && dice.percent(30))
    return builder.add_exactly(elementwise_op(dice, static_cast<int>(inputs.size())), inputs);
  if (op.is_elementwise && dice.percent(30)) {
    std::swap(inputs.back(), inputs[inputs.size() / 3]);
  } else {
    Value*& input = inputs[dice.below(inputs.size())];
    need(input != nullptr);
    input = &mutated_input(builder, *input);
  }
  return builder.add_exactly(op, std::move(inputs), std::move(attributes));
}

Attributes mutated(Dice& dice, const Op& op, const Attributes& attributes) {
  if (op.default_attributes == nullptr) return {};
  const Attributes original = attributes.empty() ? op.default_attributes() : attributes;
  FieldMutator counter(dice, -1);
  original.visit(counter);
  FieldMutator mutator(dice, dice.below(std::max<int64_t>(counter.count, 1)));
  return original.visit(mutator);
}

const Op& elementwise_op(Dice& dice, int inputs) {
  OpList ops = all_ops();
  std::erase_if(ops, [&](const Op* op) {
    return !op->is_elementwise || op->is_internal || op->required_inputs != inputs;
  });
  need(!ops.empty());
  return *dice.among(ops);
}

}  // namespace graphmill::random_graphs
