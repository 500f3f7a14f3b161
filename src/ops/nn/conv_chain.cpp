#include "ops/nn/conv_chain.h"

#include <array>

#include "ir/kernel_context.h"
#include "ir/op_rules.h"

namespace graphmill {
namespace {

// Passes each field on with a number after its name.
class NumberingVisitor final : public AttributeVisitor {
 public:
  NumberingVisitor(AttributeVisitor& next, size_t number) : next_(next), number_(std::to_string(number)) {}

  void field(std::string_view name, bool& value) override { next_.field(numbered(name), value); }
  void field(std::string_view name, int64_t& value) override { next_.field(numbered(name), value); }
  void field(std::string_view name, float& value) override { next_.field(numbered(name), value); }
  void field(std::string_view name, std::string& value) override { next_.field(numbered(name), value); }
  void field(std::string_view name, Shape& value) override { next_.field(numbered(name), value); }
  void field(std::string_view name, Dims& value) override { next_.field(numbered(name), value); }
  void field(std::string_view name, ElementType& value) override { next_.field(numbered(name), value); }
  void field(std::string_view name, TensorType& value) override { next_.field(numbered(name), value); }
  void field(std::string_view name, Tensor& value) override { next_.field(numbered(name), value); }

 protected:
  size_t choose(std::string_view name, size_t index, std::span<const std::string_view> names) override {
    // One visitor can reach another's protected member only through a pointer to it.
    struct Opened : AttributeVisitor {
      using AttributeVisitor::choose;
    };
    return (next_.*&Opened::choose)(numbered(name), index, names);
  }

 private:
  std::string numbered(std::string_view name) const { return std::string(name) + number_; }

  AttributeVisitor& next_;
  std::string number_;
};

// The inputs of one layer's FusedConv, from those of the chain.
template <typename Input>
std::array<Input, 4> layer_inputs(std::span<const Input> inputs, size_t layer, bool is_last, Input image) {
  const auto optional = [&](int index) { return index < std::ssize(inputs) ? inputs[index] : Input{}; };
  return {image, optional(chain_weights_input(layer)), optional(chain_bias_input(layer)),
          is_last ? optional(chain_residual_input) : Input{}};
}

void infer_chain(TypeContext& context) {
  const auto& layers = context.attributes<ConvChainAttributes>().layers;
  if (layers.empty() || context.input_count() > chain_weights_input(layers.size()))
    fail(ErrorKind::bad_model, "{} inputs do not fit {} layers", context.input_count(), layers.size());
  TensorType image = context.input(0);
  for (size_t layer = 0; layer < layers.size(); ++layer) {
    const auto inputs = layer_inputs(context.inputs, layer, layer + 1 == layers.size(), {&image});
    image = infer_types(ops::fused_conv, layers[layer], inputs, context.bindings)[0];
  }
  context.add_output(std::move(image));
}

class LayerContext final : public KernelContext {
 public:
  const TensorView& allocate_output(int index, const Shape& /*shape*/) override { return output(index); }
};

void run_chain(KernelContext& context) {
  const auto& layers = context.attributes<ConvChainAttributes>().layers;
  const std::vector<Shape> shapes = chained_shapes(context);
  Tensor previous;
  for (size_t layer = 0; layer < layers.size(); ++layer) {
    const bool is_last = layer + 1 == layers.size();
    const Attributes attributes = layers[layer];
    const auto inputs = layer_inputs<const TensorView*>(context.inputs, layer, is_last,
                                                        layer == 0 ? &context.input(0) : &previous);
    Tensor next = is_last ? Tensor() : Tensor::uninitialised(context.output().type, shapes[layer]);
    TensorView output = is_last ? context.output() : next;
    LayerContext inner;
    inner.inputs = inputs;
    inner.outputs = {&output, 1};
    inner.fields = &attributes;
    if (output.size() > 0) ops::fused_conv.kernel(inner);
    previous = std::move(next);
  }
}

double chain_flops(const KernelContext& step) {
  const std::vector<Shape> shapes = chained_shapes(step);
  double flops = 0;
  for (size_t layer = 0; layer < shapes.size(); ++layer)
    flops += 2 * static_cast<double>(element_count(shapes[layer])) *
             rules::row_elements(step.input(chain_weights_input(layer)));
  return flops;
}

}  // namespace

void ConvChainAttributes::visit(AttributeVisitor& visitor) {
  int64_t count = std::ssize(layers);
  visitor.field("layers", count);
  if (count < 0 || count > max_chained_layers)
    fail(ErrorKind::limit, "a chain has {} layers, and the limit is {}", count, max_chained_layers);
  layers.resize(count);
  for (size_t layer = 0; layer < layers.size(); ++layer) {
    NumberingVisitor numbering(visitor, layer);
    layers[layer].visit(numbering);
  }
}

std::vector<Shape> chained_shapes(const KernelContext& context) {
  std::vector<Shape> shapes;
  TensorType image{context.input(0).type, dims_of(context.input(0).shape)};
  for (const FusedConvAttributes& layer : context.attributes<ConvChainAttributes>().layers) {
    const TensorType weights{image.element, dims_of(context.input(chain_weights_input(shapes.size())).shape)};
    const std::array<TypeContext::Input, 2> inputs{{{&image}, {&weights}}};
    image = infer_types(ops::fused_conv, layer, inputs)[0];
    shapes.push_back(image.constant_shape().value());
  }
  return shapes;
}

const Op ops::conv_chain = {.name = "ConvChain",
                            .summary = "A FusedConv for each layer, of which only the last has the residual.",
                            .inputs = "x, residual?, weights_and_biases...",
                            .max_inputs = chain_weights_input(max_chained_layers),
                            .default_attributes = defaults_of<ConvChainAttributes>,
                            .infer = infer_chain,
                            .kernel = run_chain,
                            .in_place_inputs = input_bit(chain_residual_input),
                            .is_internal = true,
                            .axes = rules::batch_axis,
                            .flops = chain_flops,
                            .halves = Halves::as_given};

}  // namespace graphmill
