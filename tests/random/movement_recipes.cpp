#include <numeric>

#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/indexing/indexing.h"
#include "ops/shape/movement.h"
#include "ops/shape/shape.h"
#include "ops/shape/strided_slice.h"
#include "random/data.h"
#include "random/mutation.h"
#include "random/recipes.h"

namespace graphmill::random_graphs {
namespace {

Value& list(Builder& builder, const Shape& values) {
  return builder.parameter(
      Tensor::from_integers(ElementType::int64, {std::ssize(values)}, {values.begin(), values.end()}));
}

Shape random_list(Dice& dice, size_t count, std::initializer_list<int> choices) {
  Shape values(count);
  for (int64_t& value : values) value = dice.pick(choices);
  return values;
}

// As exporters spell it.
Value& size_of_axis(Builder& builder, Value& x, int64_t axis) {
  return builder
      .add_exactly(ops::gather,
                   {&builder.add_exactly(ops::shape_of, {&x}).output(), &builder.integers({axis})})
      .output();
}

void transposes(Builder& builder) {
  Value* x = &builder.numbers(2);
  for (int left = builder.dice.pick({1, 1, 2}); left > 0; --left) {
    Shape permutation(shape_of(*x).size());
    std::iota(permutation.begin(), permutation.end(), 0);
    builder.dice.shuffle(permutation);
    x = &builder.add(ops::transpose, {x}, TransposeAttributes{permutation});
  }
}

// Joins neighbouring axes, cuts others in two, and adds axes of one.
void trans_shape(Builder& builder) {
  Value& x = builder.numbers();
  Dims target;
  for (const Dim& dim : shape_of(x)) {
    const int64_t choice = builder.dice.below(10);
    if (choice < 3 && !target.empty()) {
      target.back() = target.back() * dim;
    } else if (choice < 6 && dim.is_constant() && dim.value() % 2 == 0) {
      target.insert(target.end(), {2, dim.value() / 2});
    } else {
      target.push_back(dim);
    }
    if (choice == 9) target.emplace_back(1);
  }
  if (builder.dice.percent(20)) builder.dice.shuffle(target);
  builder.add(ops::trans_shape, {&x}, TargetShapeAttributes{target});
}

void reshape(Builder& builder) {
  Dice& dice = builder.dice;
  Value& x = builder.numbers(1);
  std::vector<Value*> sizes;
  for (int64_t axis = 0, kept = dice.between(0, std::ssize(shape_of(x))); axis < kept; ++axis)
    sizes.push_back(dice.percent(30) ? &builder.integers({0}) : &size_of_axis(builder, x, axis));
  const int64_t position = dice.percent(70) ? std::ssize(sizes) : 0;
  sizes.insert(sizes.begin() + position, &builder.integers({-1}));
  builder.add(ops::reshape, {&x, &builder.add_exactly(ops::concat, sizes).output()});
}

void unit_axes(Builder& builder) {
  Value& x = builder.numbers(1);
  const int64_t axis = builder.axis_of(x);
  const int64_t choice = builder.dice.below(5);
  if (choice == 0) builder.add(ops::flatten, {&x}, AxisAttributes{axis});
  if (choice == 1) builder.add(ops::squeeze, {&x});
  if (choice == 2) builder.add(ops::identity, {&x});
  if (choice < 3) return;
  Value& wider = builder.add(ops::unsqueeze, {&x, &list(builder, {axis})});
  if (choice == 4) builder.add(ops::squeeze, {&wider, &list(builder, {axis})});
}

void concat(Builder& builder) {
  Dice& dice = builder.dice;
  Value& x = builder.numbers(1);
  const int64_t axis = dice.below(shape_of(x).size());
  std::vector<Value*> parts = {&x};
  for (int64_t left = dice.between(0, 3); left > 0; --left) {
    Dims dims = shape_of(x);
    if (dice.percent(50)) dims[axis] = builder.dim();
    Value& part = builder.operand(element_of(x), dims);
    parts.push_back(is_float(element_of(x)) && dice.percent(60) ? &add_activation(builder, part) : &part);
  }
  dice.shuffle(parts);
  builder.add(ops::concat, parts, AxisAttributes{axis});
}

void split(Builder& builder) {
  Value& x = builder.numbers(1);
  builder.add(ops::split, {&x}, SplitAttributes{builder.axis_of(x), builder.dice.between(1, 3)});
}

void slice(Builder& builder) {
  Dice& dice = builder.dice;
  Value& x = builder.numbers(1);
  const int64_t axis = builder.axis_of(x);
  const int64_t step = dice.pick({1, 1, 1, 2, 3, -1, -2});
  Value* start = &list(builder, {dice.pick({0, 0, 1, 2, -2, -1000})});
  Value* end = dice.percent(20) ? &size_of_axis(builder, x, builder.axis_of(x))
                                : &list(builder, {dice.pick({-1, 3, 8, 1000, INT32_MAX})});
  if (step < 0) std::swap(start, end);
  builder.add(ops::slice, {&x, start, end, &builder.integers({axis}), &list(builder, {step})});
}

void strided_slice(Builder& builder) {
  Dice& dice = builder.dice;
  Value& x = builder.numbers(1);
  const int64_t count = dice.between(1, std::ssize(shape_of(x)));
  const auto mask = [&](int chance) { return dice.percent(chance) ? dice.below(1 << count) : 0; };
  const StridedSliceAttributes attributes{mask(70), mask(70), mask(10), mask(20), mask(20)};
  builder.add(ops::strided_slice,
              {&x, &list(builder, random_list(dice, count, {0, 0, 1, -1, -3})),
               &list(builder, random_list(dice, count, {0, 2, -1, 9, 99})),
               &list(builder, random_list(dice, count, {1, 1, 1, 2, -1}))},
              attributes);
}

void pad(Builder& builder) {
  Dice& dice = builder.dice;
  Value& x = builder.numbers(1);
  const PadAttributes attributes{dice.percent(60) ? PadMode::constant : dice.up_to(PadMode::wrap)};
  builder.add(ops::pad,
              {&x, &list(builder, random_list(dice, 2 * shape_of(x).size(), {0, 0, 0, 0, 0, 0, 1, 1, 2, -1})),
               dice.percent(50) ? &builder.weights(element_of(x), {}) : nullptr},
              attributes);
}

void repeat(Builder& builder) {
  Value& x = builder.numbers(1);
  if (builder.dice.percent(50)) {
    builder.add(ops::expand, {&builder.partner(x), &builder.add_exactly(ops::shape_of, {&x}).output()});
  } else {
    builder.add(ops::tile,
                {&x, &builder.integers(random_list(builder.dice, shape_of(x).size(), {1, 1, 1, 2, 3}))});
  }
}

void gather(Builder& builder) {
  Dice& dice = builder.dice;
  Value& x = builder.numbers(1);
  const int64_t axis = builder.axis_of(x);
  const int64_t size = x.type().dim(axis).is_constant() ? x.type().dim(axis).value() : 1;
  need(size > 0);
  const Shape shape = random_list(dice, dice.between(0, 2), {1, 2, 3, 5});
  const ElementType element = dice.pick({ElementType::int32, ElementType::int64});
  builder.add(ops::gather, {&x, &builder.parameter(integer_tensor(dice, element, shape, -size, size - 1))},
              AxisAttributes{axis});
}

// Sizes that only the run knows.
void compress(Builder& builder) {
  Value& x = builder.floats(1);
  Value& positions =
      builder.add(ops::non_zero, {&builder.add(ops::less, {&x, &builder.scalar(element_of(x), 0.25)})});
  builder.add(ops::gather_nd, {&x, &builder.add(ops::transpose, {&positions})});
}

// The compiler follows this symbolically.
void size_arithmetic(Builder& builder) {
  Dice& dice = builder.dice;
  Value* sizes = &builder.add(ops::shape_of, {&builder.numbers(1)});
  if (dice.percent(40))
    sizes = &builder.add(ops::cast, {sizes}, CastAttributes{dice.up_to(ElementType::float64)});
  for (int64_t left = dice.between(1, 4); left > 0; --left) {
    const Op& op = dice.percent(50)
                       ? elementwise_op(dice, 2)
                       : *dice.pick({&ops::add, &ops::sub, &ops::mul, &ops::div, &ops::floor_mod});
    Value* other = dice.percent(30)
                       ? builder.find([&](const TensorType& type) { return same_type(type, sizes->type()); })
                       : nullptr;
    if (other == nullptr)
      other = &builder.scalar(element_of(*sizes), dice.pick({-5, -2, -1, 1, 2, 3, 4, 100}));
    sizes = dice.percent(70) ? &builder.add(op, {sizes, other}) : &builder.add(op, {other, sizes});
  }
}

void range(Builder& builder) {
  Value& x = builder.numbers(1);
  Value& limit = builder.add_exactly(ops::squeeze, {&size_of_axis(builder, x, builder.axis_of(x))}).output();
  builder.add(ops::range, {&builder.scalar(ElementType::int64, builder.dice.pick({0, 0, 1, 9})), &limit,
                           &builder.scalar(ElementType::int64, builder.dice.pick({1, 1, 2, -2}))});
}

}  // namespace

std::vector<Recipe> movement_recipes() {
  return {{transposes, 5}, {trans_shape, 4}, {reshape, 2},         {unit_axes, 3}, {concat, 4},
          {split, 2},      {slice, 3},       {strided_slice, 2},   {pad, 2},       {repeat, 2},
          {gather, 2},     {compress, 1},    {size_arithmetic, 3}, {range, 1}};
}

}  // namespace graphmill::random_graphs
