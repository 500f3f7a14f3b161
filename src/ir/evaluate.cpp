#include "ir/evaluate.h"

#include "ir/kernel_context.h"

namespace graphmill {
namespace {

class HeapContext final : public KernelContext {
 public:
  explicit HeapContext(size_t count) : results(count), views_(count) { outputs = views_; }

  const TensorView& allocate_output(int index, const Shape& shape) override {
    results[index] = Tensor::uninitialised(views_[index].type, shape);
    views_[index] = static_cast<const TensorView&>(results[index]);
    return views_[index];
  }

  std::vector<Tensor> results;

 private:
  std::vector<TensorView> views_;
};

}  // namespace

std::vector<Tensor> evaluate(const Op& op, std::span<const TensorView* const> inputs,
                             const Attributes& attributes) {
  State state;
  Resources resources(state);
  return evaluate(op, inputs, attributes, resources, {});
}

std::vector<Tensor> evaluate(const Op& op, std::span<const TensorView* const> inputs,
                             const Attributes& attributes, Resources& resources, const Bindings& bindings) {
  return with_own_strings(evaluate_step(op, inputs, attributes, resources, bindings));
}

std::vector<Tensor> evaluate_step(const Op& op, std::span<const TensorView* const> inputs,
                                  const Attributes& attributes, Resources& resources,
                                  const Bindings& bindings) {
  GRAPHMILL_ASSERT(op.kernel != nullptr);
  const Attributes fields =
      attributes.empty() && op.default_attributes != nullptr ? op.default_attributes() : attributes;
  std::vector<TensorType> types(inputs.size());
  std::vector<TypeContext::Input> known(inputs.size());
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (inputs[index] == nullptr) continue;
    types[index] = TensorType::of(*inputs[index]);
    known[index] = {&types[index], inputs[index]};
  }
  const std::vector<TensorType> output_types = infer_types(op, fields, known, &bindings);

  Workers workers(1);
  HeapContext context(output_types.size());
  context.inputs = inputs;
  context.fields = &fields;
  context.bindings = &bindings;
  context.workers = &workers;
  context.resources = &resources;
  bool has_work = op.has_effects;
  for (int index = 0; index < context.output_count(); ++index) {
    context.outputs[index].type = output_types[index].element;
    const std::optional<Shape> shape = output_types[index].constant_shape();
    if (!shape || context.allocate_output(index, *shape).size() > 0) has_work = true;
  }
  if (has_work) op.kernel(context);
  return std::move(context.results);
}

std::vector<Tensor> with_own_strings(std::vector<Tensor> tensors) {
  for (Tensor& tensor : tensors) {
    if (tensor.type == ElementType::string) tensor = Tensor::copy_of(tensor);
  }
  return tensors;
}

Tensor evaluate(const Op& op, std::initializer_list<TensorView> inputs, const Attributes& attributes) {
  std::vector<const TensorView*> pointers;
  for (const TensorView& input : inputs) pointers.push_back(&input);
  return evaluate(op, pointers, attributes).front();
}

}  // namespace graphmill
