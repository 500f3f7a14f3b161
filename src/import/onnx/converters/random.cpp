// Random ops. Each node draws on from where its last run stopped.
#include "ops/state/random.h"

#include <bit>

#include "import/onnx/converters.h"
#include "import/onnx/data_types.h"
#include "ops/shape/shape.h"

namespace graphmill::onnx {
namespace {

Term draw(NodeContext& node, Term shape, Distribution distribution, ElementType element) {
  const std::string& name = node.file_node().name;
  const int64_t seed = node.has("seed") ? std::bit_cast<int32_t>(node.real("seed")) : seed_of_name(name);
  // The number of the draw is the counter's high half, so that no two draws overlap.
  const Term number = node.add(ops::advance_counter, {node.vector({1})},
                               CounterAttributes{.name = name, .is_unseeded = !node.has("seed")});
  const auto word = [&](int64_t value) { return node.vector({value}).cast(ElementType::uint64); };
  const Term counter = concat({word(0), number});
  return node.add(ops::random, {shape, word(seed), counter},
                  RandomAttributes{.distribution = distribution, .element = element});
}

ElementType chosen_element(NodeContext& node, ElementType fallback) {
  return node.has("dtype") ? element_type_of(node.integer("dtype")) : fallback;
}

template <Distribution distribution, bool is_like>
Term sample(NodeContext& node) {
  const Term shape = is_like ? node.input(0).shape() : node.vector(node.integers("shape"));
  const ElementType element = chosen_element(node, is_like ? node.input(0).element() : ElementType::float32);
  if (!is_float(element)) fail(ErrorKind::bad_model, "draws floats, not {}", name_of(element));
  const Term x = draw(node, shape, distribution, element);
  const bool is_normal = distribution == Distribution::normal;
  const double offset = node.real(is_normal ? "mean" : "low", 0);
  const double scale = is_normal ? node.real("scale", 1) : node.real("high", 1) - offset;
  return (x * scale) + offset;
}

// True with these probabilities.
Term toss(NodeContext& node, Term shape, Term probabilities) {
  probabilities = probabilities.widened();
  return draw(node, shape, Distribution::uniform, probabilities.element()) < probabilities;
}

Term bernoulli(NodeContext& node) {
  const Term x = node.input(0);
  return toss(node, x.shape(), x).cast(chosen_element(node, x.element()));
}

Term multinomial(NodeContext& node) {
  const Term logits = node.input(0);
  const Term shape = concat({logits.size(0), node.vector({node.integer("sample_size", 1)})});
  const Term fractions = draw(node, shape, Distribution::uniform, ElementType::float64);
  return node.add(ops::pick_classes, {logits, fractions}).cast(chosen_element(node, ElementType::int32));
}

bool may_be_nonzero(const Value* value) {
  const Tensor* tensor = value->constant();
  return tensor == nullptr || tensor->size() != 1 || tensor->double_at(0) != 0;
}

Term dropout(NodeContext& node) {
  const Term x = node.input(0);
  const Term shape = x.shape();
  const Term training = node.optional_input(2);
  Term ratio = node.optional_input(1);
  const float fixed_ratio = node.real("ratio", 0.5);
  const ElementType mask_type = node.opset() < 10 ? x.element() : ElementType::boolean;
  if (node.opset() < 7 ? node.flag("is_test") : training == nullptr || !may_be_nonzero(training)) {
    node.ignore("seed");
    if (node.needs_output(1)) {
      node.set_output(1, node.scalar(1, mask_type).expand(shape));
    }
    return node.add(ops::identity, {x});
  }
  const Term wide = x.widened();
  ratio = ratio != nullptr ? ratio.cast(wide.element()) : wide.scalar(fixed_ratio);
  if (training != nullptr) ratio = where(training, ratio, 0);
  const Term kept_share = 1 - ratio;
  const Term mask = toss(node, shape, kept_share);
  node.set_output(1, mask.cast(mask_type));
  const Term factors = mask.cast(wide.element()) / kept_share;
  return (wide * factors).cast(x.element());
}

}  // namespace

ConverterTable random_converters() {
  return {
      {"Bernoulli", bernoulli},
      {"Dropout", dropout},
      {"Multinomial", multinomial},
      {"RandomNormal", sample<Distribution::normal, false>},
      {"RandomNormalLike", sample<Distribution::normal, true>},
      {"RandomUniform", sample<Distribution::uniform, false>},
      {"RandomUniformLike", sample<Distribution::uniform, true>},
  };
}

}  // namespace graphmill::onnx
