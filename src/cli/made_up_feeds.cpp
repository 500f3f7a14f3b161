#include "cli/made_up_feeds.h"

#include <cstring>
#include <map>
#include <random>

#include "base/error_context.h"

namespace graphmill {
namespace {

Shape choose_shape(const Dims& dims, const Bindings& bindings) {
  Shape shape;
  for (const Dim& dim : dims) {
    const Dim size = dim.evaluate(bindings);
    shape.push_back(size.is_constant() ? size.value() : 1);
  }
  return shape;
}

Tensor make_up(ElementType type, const Shape& shape, std::mt19937& generator) {
  if (!is_convertible(type)) {
    // Empty strings, or complex zeros.
    Tensor zeros = Tensor::uninitialised(type, shape);
    std::memset(zeros.data, 0, zeros.bytes());
    return zeros;
  }
  const Tensor values = Tensor::uninitialised(ElementType::float32, shape);
  std::uniform_real_distribution<float> distribution;
  for (float& value : std::span(values.as<float>(), values.size())) {
    value = is_float(type) ? distribution(generator) : 1;
  }
  return values.converted(type);
}

}  // namespace

void bind_symbols(const TensorType& type, const Shape& shape, Bindings& bindings) {
  if (!type.has_rank(std::ssize(shape))) return;
  for (int axis = 0; axis < type.rank(); ++axis) {
    if (const auto symbol = type.dim(axis).symbol_name()) bindings.emplace_back(*symbol, shape[axis]);
  }
}

NamedTensors make_up_feeds(const Program& program, const NamedTensors& given, Bindings bindings) {
  std::map<std::string_view, const Tensor*> by_name;
  for (const auto& [name, tensor] : given) by_name.emplace(name, &tensor);
  for (const Port& input : program.inputs) {
    const auto found = by_name.find(input.name);
    if (found != by_name.end()) bind_symbols(program.slots[input.slot].type, found->second->shape, bindings);
  }

  NamedTensors made_up;
  std::mt19937 generator;
  for (const Port& input : program.inputs) {
    if (by_name.contains(input.name)) continue;
    const TensorType& type = program.slots[input.slot].type;
    if (!type.shape) {
      fail(ErrorKind::bad_input,
           "input '{}' has no declared shape; give one with --shape, or feed it with -i", input.name);
    }
    const Shape shape = choose_shape(*type.shape, bindings);
    with_context(fmt::format("making up input '{}' of shape {}", input.name, to_string(shape)),
                 [&] { made_up.emplace_back(input.name, make_up(type.element, shape, generator)); });
  }
  return made_up;
}

}  // namespace graphmill
