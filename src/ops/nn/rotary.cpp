#include "ops/nn/rotary.h"

#include "base/pacer.h"
#include "ir/op_rules.h"
#include "ops/common/loops.h"
#include "ops/common/size_rules.h"

namespace graphmill {
namespace {

void infer_rotary(TypeContext& context) {
  const auto& attributes = context.attributes<RotaryAttributes>();
  const TensorType& x = context.input(0);
  require_float(x, "the input");
  require_size(attributes.rotated, "the number of rotated elements");
  if (x.shape) normalise_axis(-1, x.rank());
  const Dim columns = x.shape ? x.dim(-1) : Dim::unknown();
  const Dim rotated = attributes.rotated != 0 ? Dim(attributes.rotated) : columns;
  if (rotated.is_constant() &&
      (rotated.value() % 2 != 0 || (columns.is_constant() && rotated.value() > columns.value()))) {
    fail(ErrorKind::bad_model, "{} elements of each row of {} cannot be rotated in pairs", rotated.value(),
         to_string(x));
  }
  for (const int index : {1, 2}) {
    const TensorType& table = context.input(index);
    const std::string_view what = index == 1 ? "the cosines" : "the sines";
    require_element(table, x.element, what);
    if (!table.shape) continue;
    normalise_axis(-1, table.rank());
    require_equal(table.dim(-1), attributes.full_tables ? rotated : floor_divide(rotated, 2),
                  fmt::format("the width of {}", what));
    if (!x.shape) continue;
    Dims rows = *table.shape;
    rows.back() = 1;
    require_broadcasts_to(rows, *x.shape, what);
  }
  context.add_output({x.element, x.shape});
}

Walk walk_over_rows(Shape table, Shape x) {
  table.pop_back();
  x.pop_back();
  return Walk::broadcasting(table, x);
}

struct Rotary {
  template <typename T>
  static void run(KernelContext& context) {
    const auto& attributes = context.attributes<RotaryAttributes>();
    const Shape& shape = context.input(0).shape;
    const int64_t columns = shape.back();
    const int64_t pairs = attributes.pairs_in(columns);
    const int64_t width = context.input(1).shape.back();
    const WideInput<T> x(context, 0);
    const WideInput<T> cosines(context, 1);
    const WideInput<T> sines(context, 2);
    const WideOutput<T> y(context.output());
    Walk cosine_rows = walk_over_rows(context.input(1).shape, shape);
    Walk sine_rows = walk_over_rows(context.input(2).shape, shape);
    Pacer pacer;
    for (int64_t begin = 0; begin < y.size(); begin += columns, cosine_rows.next(), sine_rows.next()) {
      for (int64_t pair = 0; pair < pairs; ++pair) {
        const auto turn = [&](int64_t place, T own, T across) {
          const int64_t entry = attributes.full_tables ? place : pair;
          y.set(begin + place, (own * cosines[(cosine_rows.offset() * width) + entry]) +
                                   (across * sines[(sine_rows.offset() * width) + entry]));
        };
        const int64_t first = attributes.interleaved ? 2 * pair : pair;
        const int64_t second = first + (attributes.interleaved ? 1 : pairs);
        const T real = x[begin + first];
        const T imaginary = x[begin + second];
        turn(first, real, -imaginary);
        turn(second, imaginary, real);
      }
      for (int64_t at = begin + (2 * pairs); at < begin + columns; ++at) y.set(at, x[at]);
      pacer.count(columns);
    }
  }
};

AxisLink rotary_axes(const InputAxis& from) {
  if (!from.output_type().shape) return {};
  const int to = from.axis + from.output_type().rank() - from.rank();
  return {.kind = from.is(-1) ? AxisLink::Kind::mixed : AxisLink::Kind::kept, .to = to};
}

}  // namespace

const Op ops::rotary = {.name = "Rotary",
                        .summary =
                            "Turns each pair (a, b) on the last axis into (a cos - b sin, b cos + a sin). "
                            "The tables' rows broadcast to x's.",
                        .inputs = "x, cosines, sines",
                        .default_attributes = defaults_of<RotaryAttributes>,
                        .infer = infer_rotary,
                        .kernel = run_on_floats<Rotary>,
                        .in_place_inputs = input_bit(0),
                        .axes = rotary_axes,
                        .flops = rules::flops_per_input<3>,
                        .halves = Halves::in_float32};

void register_rotary_ops(OpList& list) {
  list.push_back(&ops::rotary);
}

}  // namespace graphmill
