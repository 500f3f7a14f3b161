#include "random/builder.h"

#include <algorithm>

#include "ops/linalg/matmul.h"
#include "ops/nn/convolution.h"
#include "random/data.h"
#include "random/mutation.h"

namespace graphmill::random_graphs {
namespace {

int64_t max_elements(const World& world) {
  return world.is_large ? 150'000 : 6'000;
}

// The plain kernels set the pace.
bool is_affordable(const World& world, const Node& node) {
  const auto elements = [&](const Value& value) {
    return world.elements_of(value.type().shape.value_or(Dims{}));
  };
  for (int index = 0; index < node.output_count(); ++index) {
    if (elements(node.output(index)) > max_elements(world)) return false;
  }
  int64_t terms = 1;
  if (node.is(ops::conv) || node.is(ops::conv_transpose) || node.is(ops::conv_input_gradient))
    terms =
        elements(node.input(1)) / std::max<int64_t>(1, world.elements_of({shape_of(node.input(1), 1)[0]}));
  if (node.is(ops::mat_mul) && node.input(0).type().shape)
    terms = world.elements_of({node.input(0).type().dim(-1)});
  return terms * elements(node.output()) <= (world.is_large ? 1'500'000 : 150'000);
}

}  // namespace

World::World(uint64_t seed, std::span<const Template> templates)
    : dice(seed),
      templates(templates),
      is_large(dice.percent(5)),
      has_extremes(dice.percent(25)),
      mutation_rate(dice.pick({0, 0, 5, 15})),
      real(dice.percent(90)
               ? ElementType::float32
               : dice.pick({ElementType::float64, ElementType::float16, ElementType::bfloat16})) {}

Dim World::symbol(const std::string& name) {
  for (Bindings& run : bindings) {
    if (std::ranges::count(run, name, &Bindings::value_type::first) == 0)
      run.emplace_back(name, dice.pick({0, 1, 1, 1, 2, 2, 2, 3, 3, 4, 4, 5, 7, 8, 9, 17}));
  }
  return Dim::symbol(name);
}

Shape World::shape_in_run(const Dims& dims, size_t run) const {
  Shape shape;
  for (const Dim& dim : dims) {
    const Dim size = dim.evaluate(bindings[run]);
    shape.push_back(size.is_constant() ? size.value() : 3);
  }
  return shape;
}

int64_t World::elements_of(const Dims& dims) const {
  return std::max(element_count(shape_in_run(dims, 0)), element_count(shape_in_run(dims, 1)));
}

void need(bool condition) {
  if (!condition) fail(ErrorKind::unsupported, "the recipe does not apply");
}

bool attempt(absl::FunctionRef<void()> action) {
  try {
    action();
    return true;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::internal) throw;
    return false;
  }
}

const Dims& shape_of(const Value& value, int min_rank) {
  need(value.type().shape && value.type().rank() >= min_rank);
  return *value.type().shape;
}

ElementType element_of(const Value& value) {
  return value.type().element;
}

Value& Builder::add(const Op& op, std::vector<Value*> inputs, Attributes attributes) {
  Node* node = nullptr;
  if (dice.percent(world.mutation_rate)) attempt([&] { node = &add_mutant(*this, op, inputs, attributes); });
  if (node == nullptr) node = &add_exactly(op, std::move(inputs), std::move(attributes));
  offer(*node);
  return node->output();
}

Node& Builder::add_exactly(const Op& op, std::vector<Value*> inputs, Attributes attributes) {
  Node& node = graph.add(op, std::move(inputs), std::move(attributes));
  if (!attempt([&] { need(is_affordable(world, node)); })) graph.erase(node);
  need(!node.is_erased());
  return node;
}

Node& Builder::in_order(Node& node) {
  if (anchor != nullptr) graph.add_control_edge(*anchor, node);
  anchor = &node;
  return node;
}

void Builder::offer(Node& node) {
  for (int index = 0; index < node.output_count(); ++index) {
    if (element_of(node.output(index)) != ElementType::handle) pool.push_back(&node.output(index));
  }
}

Value& Builder::scalar(ElementType element, double value) {
  need(is_convertible(element));
  return constant(Tensor::from_doubles(element, {}, {value}));
}

Value& Builder::integers(const Shape& values) {
  return constant(
      Tensor::from_integers(ElementType::int64, {std::ssize(values)}, {values.begin(), values.end()}));
}

Value& Builder::input(const TensorType& type, absl::FunctionRef<Tensor(const Shape&)> make) {
  const Dims dims = type.shape.value_or(Dims{2, 3});
  need(depth == 0 && world.elements_of(dims) <= max_elements(world));
  const std::array feeds = {make(world.shape_in_run(dims, 0)), make(world.shape_in_run(dims, 1))};
  Value& value = graph.add_input(world.new_name("x"), {type.element, type.shape});
  for (size_t run = 0; run < feeds.size(); ++run) world.feeds[run][value.name] = feeds[run];
  return value;
}

Value& Builder::parameter(const Tensor& tensor) {
  if (depth > 0 || dice.percent(90)) return constant(tensor);
  return input({tensor.type, dims_of(tensor.shape)}, [&](const Shape& /*shape*/) { return tensor; });
}

Value& Builder::weights(ElementType element, const Dims& dims) {
  const std::optional<Shape> shape = constants_of(dims);
  if (!shape) return fresh(element, dims);
  need(element_count(*shape) <= max_elements(world));
  return parameter(random_tensor(dice, element, *shape, world.has_extremes && dice.percent(20)));
}

Value& Builder::fresh(ElementType element, const Dims& dims) {
  if (depth > 0) {
    need(constants_of(dims).has_value());
    return weights(element, dims);
  }
  need(std::ranges::all_of(dims, [](const Dim& dim) { return dim.is_constant() || dim.symbol_name(); }));
  const auto make = [&](const Shape& shape) {
    return random_tensor(dice, element, shape, world.has_extremes);
  };
  return *pool.emplace_back(&input({element, dims}, make));
}

Value& Builder::operand(ElementType element, const Dims& dims) {
  Value* found = find([&](const TensorType& type) { return same_type(type, {element, dims}); });
  if (found != nullptr && (!constants_of(dims) || dice.percent(60))) return *found;
  return dice.percent(50) ? weights(element, dims) : fresh(element, dims);
}

Value& Builder::partner(const Value& value) {
  Dims dims = value.type().shape.value_or(Dims{});
  const int64_t style = dice.below(10);
  if (style < 2) dims.clear();
  for (Dim& dim : dims) {
    const bool can_feed = dim.is_constant() || (depth == 0 && dim.symbol_name());
    if (style < 6 && (!can_feed || dice.percent(50))) dim = 1;
  }
  if (style < 4) dims.erase(dims.begin(), dims.begin() + dice.between(0, std::ssize(dims)));
  // A partner may also widen the result.
  if (dice.percent(4)) dims.insert(dims.begin(), dice.pick({1, 1, 2}));
  return operand(element_of(value), dims);
}

Value* Builder::find(absl::FunctionRef<bool(const TensorType&)> suits) {
  Value* found = nullptr;
  for (auto value = pool.rbegin(); value != pool.rend(); ++value) {
    if (!suits((*value)->type())) continue;
    found = *value;
    if (dice.percent(65)) break;
  }
  return found;
}

Value& Builder::floats(int min_rank, int max_rank) {
  Value* found = find([&](const TensorType& type) {
    return is_float(type.element) &&
           (type.shape ? type.rank() >= min_rank && type.rank() <= max_rank : min_rank == 0);
  });
  return found != nullptr ? *found : fresh(world.real, random_dims(min_rank, max_rank));
}

Value& Builder::numbers(int min_rank, int max_rank) {
  if (dice.percent(50)) return floats(min_rank, max_rank);
  Value* found = find([&](const TensorType& type) {
    return is_convertible(type.element) && type.shape && type.rank() >= min_rank && type.rank() <= max_rank;
  });
  if (found != nullptr) return *found;
  const ElementType element = dice.up_to(ElementType::float64);
  return fresh(element, random_dims(min_rank, max_rank));
}

int64_t Builder::size() {
  if (dice.percent(world.is_large ? 25 : 70)) return dice.percent(2) ? 0 : dice.between(1, 6);
  const int64_t edge =
      world.is_large ? dice.pick({16, 32, 48, 64, 96, 128, 256}) : dice.pick({8, 8, 12, 16, 16, 24, 32, 64});
  return edge + dice.pick({-1, 0, 0, 1});
}

Dim Builder::dim() {
  return depth == 0 && dice.percent(25) ? world.symbol(dice.pick({"batch", "length", "n"})) : Dim(size());
}

int64_t Builder::axis_of(const Value& value) {
  const auto rank = std::ssize(shape_of(value, 1));
  return dice.between(-rank, rank - 1);
}

Dims Builder::random_dims(int min_rank, int max_rank) {
  Dims dims(std::clamp(dice.pick({0, 1, 2, 2, 2, 3, 3, 4, 4, 5}), min_rank, max_rank));
  for (Dim& each : dims) each = dim();
  while (world.elements_of(dims) > max_elements(world) * 2 / 3) {
    const int64_t axis = dice.below(dims.size());
    dims[axis] = dice.between(1, 4);
  }
  return dims;
}

}  // namespace graphmill::random_graphs
