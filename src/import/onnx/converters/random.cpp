// Random ops. Each node draws on from where its last run stopped.
#include "ops/state/random.h"

#include <bit>

#include "import/onnx/converters.h"
#include "import/onnx/data_types.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/shape/movement.h"

namespace graphmill::onnx {
namespace {

Value* draw(NodeContext& node, Value* shape, Distribution distribution, ElementType element) {
  const std::string& name = node.file_node().name;
  const int64_t seed = node.has("seed") ? std::bit_cast<int32_t>(node.real("seed")) : seed_of_name(name);
  // The number of the draw is the counter's high half, so that no two draws overlap.
  Value* number =
      node.add(ops::advance_counter, {list(node, {1})}, CounterAttributes{name, !node.has("seed")});
  const auto word = [&](int64_t value) { return cast(node, list(node, {value}), ElementType::uint64); };
  Value* counter = node.add(ops::concat, {word(0), number}, AxisAttributes{0});
  return node.add(ops::random, {shape, word(seed), counter}, RandomAttributes{distribution, element});
}

ElementType chosen_element(NodeContext& node, ElementType fallback) {
  return node.has("dtype") ? element_type_of(node.integer("dtype")) : fallback;
}

template <Distribution distribution, bool is_like>
Value* sample(NodeContext& node) {
  Value* shape = is_like ? node.add(ops::shape_of, {node.input(0)}) : list(node, node.integers("shape"));
  const ElementType element =
      chosen_element(node, is_like ? element_of(node.input(0)) : ElementType::float32);
  if (!is_float(element)) fail(ErrorKind::bad_model, "draws floats, not {}", name_of(element));
  Value* x = draw(node, shape, distribution, element);
  const bool is_normal = distribution == Distribution::normal;
  const double offset = node.real(is_normal ? "mean" : "low", 0);
  const double scale = is_normal ? node.real("scale", 1) : node.real("high", 1) - offset;
  return node.add(ops::add, {node.add(ops::mul, {x, scalar(node, scale, x)}), scalar(node, offset, x)});
}

// True with these probabilities.
Value* toss(NodeContext& node, Value* shape, Value* probabilities) {
  probabilities = widen(node, probabilities);
  return node.add(ops::less,
                  {draw(node, shape, Distribution::uniform, element_of(probabilities)), probabilities});
}

Value* bernoulli(NodeContext& node) {
  Value* x = node.input(0);
  return cast(node, toss(node, node.add(ops::shape_of, {x}), x), chosen_element(node, element_of(x)));
}

Value* multinomial(NodeContext& node) {
  Value* logits = node.input(0);
  Value* shape =
      node.add(ops::concat, {size_on(node, logits, 0), list(node, {node.integer("sample_size", 1)})},
               AxisAttributes{0});
  Value* fractions = draw(node, shape, Distribution::uniform, ElementType::float64);
  return cast(node, node.add(ops::pick_classes, {logits, fractions}),
              chosen_element(node, ElementType::int32));
}

bool may_be_nonzero(const Value* value) {
  const Tensor* tensor = value->constant();
  return tensor == nullptr || tensor->size() != 1 || tensor->double_at(0) != 0;
}

Value* dropout(NodeContext& node) {
  Value* x = node.input(0);
  Value* shape = node.add(ops::shape_of, {x});
  Value* training = node.optional_input(2);
  Value* ratio = node.optional_input(1);
  const float fixed_ratio = node.real("ratio", 0.5);
  const ElementType mask_type = node.opset() < 10 ? element_of(x) : ElementType::boolean;
  if (node.opset() < 7 ? node.flag("is_test") : training == nullptr || !may_be_nonzero(training)) {
    node.ignore("seed");
    if (node.needs_output(1)) {
      node.set_output(
          1, node.add(ops::expand, {node.constant(Tensor::from_integers(mask_type, {}, {1})), shape}));
    }
    return node.add(ops::identity, {x});
  }
  Value* wide = widen(node, x);
  ratio = ratio != nullptr ? cast(node, ratio, element_of(wide)) : scalar(node, fixed_ratio, wide);
  if (training != nullptr) ratio = node.add(ops::where, {training, ratio, scalar(node, 0, ratio)});
  Value* kept_share = node.add(ops::sub, {scalar(node, 1, ratio), ratio});
  Value* mask = toss(node, shape, kept_share);
  node.set_output(1, cast(node, mask, mask_type));
  Value* factors = node.add(ops::div, {cast(node, mask, element_of(wide)), kept_share});
  return cast(node, node.add(ops::mul, {wide, factors}), element_of(x));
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
