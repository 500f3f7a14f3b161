// Matches the user's tensors to a program's inputs.
#include <algorithm>
#include <cmath>

#include "api/model.h"

namespace graphmill {
namespace {

std::string list_inputs(const Program& program) {
  std::string list;
  for (const Port& input : program.inputs)
    list += fmt::format("{}'{}'", list.empty() ? "" : ", ", input.name);
  return list.empty() ? "it has no inputs" : "its inputs are " + list;
}

// "x" and "x:0" are one name.
auto find_input(const Program& program, std::string_view name) {
  const auto bare = [](std::string_view text) {
    return text.ends_with(":0") ? text.substr(0, text.size() - 2) : text;
  };
  const auto exact = std::ranges::find(program.inputs, name, &Port::name);
  if (exact != program.inputs.end()) return exact;
  return std::ranges::find(program.inputs, bare(name), [&](const Port& input) { return bare(input.name); });
}

// Between floats, rounding is fine and overflow is not. Anything else must keep its exact value.
bool element_fits(const Tensor& given, const Tensor& converted, int64_t index) {
  const double before = given.double_at(index);
  const double after = converted.double_at(index);
  if (is_float(given.type) && is_float(converted.type)) return std::isinf(before) == std::isinf(after);
  return before == after && given.integer_at(index) == converted.integer_at(index);
}

}  // namespace

Tensor convert_feed(const std::string& name, const Tensor& given, ElementType wanted) {
  if (given.type == wanted) return given;
  if (!is_convertible(given.type) || !is_convertible(wanted))
    fail(ErrorKind::bad_input, "input '{}' must be {}, but is {}", name, name_of(wanted),
         name_of(given.type));
  Tensor converted = given.converted(wanted);
  if (converts_exactly(given.type, wanted)) return converted;
  const int64_t size = given.size();
  for (int64_t index = 0; index < size; ++index) {
    if (element_fits(given, converted, index)) continue;
    fail(ErrorKind::bad_input, "input '{}' must be {}, but is {}, and its element {} ({}) does not fit", name,
         name_of(wanted), name_of(given.type), index, given.double_at(index));
  }
  return converted;
}

void request_feeds(const NamedTensors& tensors, ImportRequest& request) {
  for (const auto& [name, tensor] : tensors)
    request.feeds[name] = TensorType{tensor.type, dims_of(tensor.shape)};
}

std::vector<Tensor> arrange_feeds(const Program& program, const NamedTensors& tensors) {
  std::vector<Tensor> feeds(program.inputs.size());
  std::vector<bool> is_fed(program.inputs.size());
  for (const auto& [name, tensor] : tensors) {
    const auto input = find_input(program, name);
    if (input == program.inputs.end())
      fail(ErrorKind::bad_input, "the model has no input '{}'; {}", name, list_inputs(program));
    const size_t index = input - program.inputs.begin();
    if (is_fed[index]) fail(ErrorKind::bad_input, "input '{}' is fed twice", name);
    is_fed[index] = true;
    feeds[index] = convert_feed(name, tensor, program.slots[input->slot].type.element);
  }
  std::string missing;
  for (size_t index = 0; index < feeds.size(); ++index) {
    const Port& input = program.inputs[index];
    if (!is_fed[index])
      missing += fmt::format("{}'{}' ({})", missing.empty() ? "" : ", ", input.name,
                             to_string(program.slots[input.slot].type));
  }
  if (!missing.empty()) fail(ErrorKind::bad_input, "no value is given for input {}", missing);
  return feeds;
}

}  // namespace graphmill
