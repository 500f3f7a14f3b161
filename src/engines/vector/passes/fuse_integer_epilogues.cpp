// Moves the steps after an integer product into it. A step joins only while no later one has, so their order
// stays. Every rounding to 8 bits stays too, since the model was calibrated with it.
#include "engines/vector/passes/passes.h"
#include "ops/elementwise/binary.h"
#include "ops/quantised/integer_matmul.h"
#include "passes/common/channel_constants.h"
#include "passes/common/matching.h"
#include "passes/common/quantised_values.h"
#include "passes/observer.h"

namespace graphmill {
namespace {

enum class Step : std::uint8_t { sums, bias, rounding, residual, activation };

// A copy of a product that only one node reads.
struct IntegerMatmul {
  const Op* op;
  std::vector<Value*> inputs;
  IntegerMatmulAttributes attributes;

  // Leaves out the output's quantisation.
  Step last_step() const {
    if (attributes.activation.kind != ActivationKind::none) return Step::activation;
    if (inputs[residual_input] != nullptr) return Step::residual;
    if (is_byte(attributes.rounding.type)) return Step::rounding;
    return inputs[bias_input] != nullptr ? Step::bias : Step::sums;
  }

  bool replace(Node& node, Rewriter& rewriter) const {
    rewriter.replace(node, rewriter.add(*op, inputs, attributes));
    return true;
  }
};

std::optional<IntegerMatmul> product_of(const Value& value, const Node& reader) {
  const Node& node = value.producer();
  if (!node.is(ops::integer_dense) && !node.is(ops::integer_conv)) return std::nullopt;
  if (value.sole_consumer() == nullptr || value.type().element == ElementType::int32) {
    decline(reader,
            value.sole_consumer() == nullptr ? shared_matmul : "the product gives unscaled int32 sums");
    return std::nullopt;
  }
  return IntegerMatmul{&node.op(), node.inputs(), node.attributes<IntegerMatmulAttributes>()};
}

bool fuse_integer_addend(Node& add, const Value& result, Value& addend, Rewriter& rewriter) {
  std::optional<IntegerMatmul> product = product_of(result, add);
  if (!product || result.type().element != ElementType::float32) return false;
  const auto bias =
      channel_constants(addend, result.type(), channel_axis_of(*product->op, product->attributes));
  if (bias && product->last_step() < Step::bias) {
    product->inputs[bias_input] =
        &rewriter.constant(Tensor::from_doubles(ElementType::float32, {std::ssize(*bias)}, *bias));
    return product->replace(add, rewriter);
  }
  if (product->last_step() >= Step::residual)
    return decline(add, "the product has a residual or an activation already");
  if (!same_type(addend.type(), result.type()))
    return decline(add, "the addend is neither the product's first bias nor of the product's shape");
  const Node* dequantise = whole_dequantise(addend);
  const auto quantisation = dequantise != nullptr ? constant_quantisation(*dequantise) : std::nullopt;
  product->inputs[residual_input] = quantisation ? &dequantise->input(0) : &addend;
  product->attributes.residual = quantisation.value_or(Quantisation{ElementType::float32});
  return product->replace(add, rewriter);
}

// Elementwise work that the matmul has no step for. From 8 bits, a fused region may do it all by a table.
bool is_left_to_tail(const Value& dequantised) {
  const Node* only = dequantised.sole_consumer();
  if (only != nullptr && (only->is(ops::add) || only->is(ops::activate))) return false;
  return std::ranges::all_of(dequantised.uses(),
                             [](const Use& use) { return use.node->op().is_elementwise; });
}

bool fuse_integer_epilogue(Node& node, Rewriter& rewriter) {
  if (node.is(ops::add)) {
    return fuse_integer_addend(node, node.input(0), node.input(1), rewriter) ||
           fuse_integer_addend(node, node.input(1), node.input(0), rewriter);
  }
  if (!node.is(ops::activate) && !node.is(ops::quantise) && !node.is(ops::dequantise)) return false;
  std::optional<IntegerMatmul> product = product_of(node.input(0), node);
  if (!product) return false;
  IntegerMatmulAttributes& steps = product->attributes;
  if (node.is(ops::activate)) {
    if (product->last_step() >= Step::activation)
      return decline(node, "the product ends in an activation already");
    steps.activation = node.attributes<Activation>();
    return product->replace(node, rewriter);
  }
  const std::optional<Quantisation> quantisation = constant_quantisation(node);
  if (!quantisation)
    return decline(node, "its scale and zero point are not single constants of the usual range");
  if (node.is(ops::quantise)) {
    steps.output = *quantisation;
    return product->replace(node, rewriter);
  }
  if (is_left_to_tail(node.output())) return false;
  if (product->last_step() >= Step::rounding || steps.output != *quantisation) return false;
  steps.rounding = std::exchange(steps.output, {ElementType::float32});
  return product->replace(node, rewriter);
}

}  // namespace

const Pass passes::fuse_integer_epilogues = {.name = "fuse-integer-epilogues",
                                             .rewrite = fuse_integer_epilogue};

}  // namespace graphmill
