// Complex numbers, computed on their real and imaginary parts.
#include "ops/signal/complex.h"

#include "import/tensorflow/node_context.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/special_functions.h"
#include "ops/elementwise/unary.h"

namespace graphmill::tensorflow {

void add_arithmetic_converters(ConverterTable& table);

namespace {

struct Parts {
  Term real;
  Term imaginary;
};

Parts parts_of(NodeContext& node, int index) {
  const Term pairs = node.input(index).apply(ops::as_pairs);
  return {.real = pairs.at(0, -1), .imaginary = pairs.at(1, -1)};
}

// The parts have one shape.
Outputs from_parts(Term real, Term imaginary) {
  return {concat({real.unsqueeze({-1}), imaginary.unsqueeze({-1})}, -1).apply(ops::as_complex)};
}

Outputs from_parts(NodeContext& node) {
  const Term real = node.input(0);
  const Term imaginary = node.input(1);
  if (real.element() != ElementType::float32)
    fail(ErrorKind::unsupported, "only single precision is supported");
  return from_parts(real.expand(imaginary.shape()), imaginary.expand(real.shape()));
}

template <Term Parts::* part>
Outputs take(NodeContext& node) {
  return {parts_of(node, 0).*part};
}

Outputs conjugate(NodeContext& node) {
  const auto [real, imaginary] = parts_of(node, 0);
  return from_parts(real, -imaginary);
}

Outputs angle(NodeContext& node) {
  const auto [real, imaginary] = parts_of(node, 0);
  return {imaginary.apply(ops::atan2, {real})};
}

// In float64, where the squares neither overflow nor vanish.
Parts widened(const Parts& parts) {
  return {parts.real.cast(ElementType::float64), parts.imaginary.cast(ElementType::float64)};
}

Term squared_magnitude(const Parts& parts) {
  return (parts.real * parts.real) + (parts.imaginary * parts.imaginary);
}

Outputs magnitude(NodeContext& node) {
  return {node.input(0).apply(ops::magnitude)};
}

template <const Op& op>
Outputs on_pairs(NodeContext& node) {
  std::vector<Value*> pairs = node.inputs();
  for (Value*& operand : pairs) operand = node.add(ops::as_pairs, {operand});
  return {node.add(ops::as_complex, {node.add(op, pairs)})};
}

Parts complex_product(const Parts& x, const Parts& y) {
  return {(x.real * y.real) - (x.imaginary * y.imaginary), (x.real * y.imaginary) + (x.imaginary * y.real)};
}

Outputs multiply(NodeContext& node) {
  const auto [real, imaginary] = complex_product(parts_of(node, 0), parts_of(node, 1));
  return from_parts(real, imaginary);
}

Outputs divide(NodeContext& node) {
  const Parts y = widened(parts_of(node, 1));
  const auto [real, imaginary] = complex_product(widened(parts_of(node, 0)), {y.real, -y.imaginary});
  const Term divisor = squared_magnitude(y);
  return from_parts((real / divisor).cast(ElementType::float32),
                    (imaginary / divisor).cast(ElementType::float32));
}

Outputs exponential(NodeContext& node) {
  const auto [real, imaginary] = parts_of(node, 0);
  const Term radius = exp(real);
  return from_parts(radius * imaginary.apply(ops::cos), radius * imaginary.apply(ops::sin));
}

Outputs cast_complex(NodeContext& node) {
  const Term x = node.input(0);
  const ElementType to = node.type("DstT");
  if (x.element() == to) return {x};
  if (to == ElementType::boolean) fail(ErrorKind::unsupported, "complex numbers cannot be cast to booleans");
  if (to != ElementType::complex64) return {parts_of(node, 0).real.cast(to)};
  const Term real = x.cast(ElementType::float32);
  return from_parts(real, real.scalar(0).expand(real.shape()));
}

Outputs convert_real(NodeContext& node) {
  static const ConverterTable converters = [] {
    ConverterTable table;
    add_arithmetic_converters(table);
    return table;
  }();
  return converters.at(node.op()).convert(node);
}

// For an op that takes real numbers too.
template <Outputs (*convert)(NodeContext&)>
Outputs if_complex(NodeContext& node) {
  const ElementType from = node.input(0).element();
  const bool is_complex = from == ElementType::complex64 || node.type("DstT", from) == ElementType::complex64;
  return is_complex ? convert(node) : convert_real(node);
}

}  // namespace

void add_complex_converters(ConverterTable& table) {
  const ConverterTable converters = {
      {"Add", {if_complex<on_pairs<ops::add>>}},
      {"AddV2", {if_complex<on_pairs<ops::add>>}},
      {"Angle", {angle}},
      {"Cast", {if_complex<cast_complex>}},
      {"Complex", {from_parts}},
      {"ComplexAbs", {magnitude}},
      {"Conj", {conjugate}},
      {"Exp", {if_complex<exponential>}},
      {"Imag", {take<&Parts::imaginary>}},
      {"Mul", {if_complex<multiply>}},
      {"Neg", {if_complex<on_pairs<ops::neg>>}},
      {"Real", {take<&Parts::real>}},
      {"RealDiv", {if_complex<divide>}},
      {"Sub", {if_complex<on_pairs<ops::sub>>}},
  };
  // Some stand in for the arithmetic family's, and call those on real numbers.
  for (const auto& [name, converter] : converters) table[name] = converter;
}

}  // namespace graphmill::tensorflow
