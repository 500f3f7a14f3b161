#include "plan/loop_counter.h"

#include <algorithm>

#include "ops/elementwise/binary.h"

namespace graphmill {
namespace {

bool is_integer_scalar(const Slot& slot) {
  const bool is_integer = slot.type.element == ElementType::int32 || slot.type.element == ElementType::int64;
  return is_integer && slot.type.constant_shape() == Shape{};
}

bool is_one(const Slot& slot) {
  return is_integer_scalar(slot) && slot.constant.data != nullptr && slot.constant.integer_at(0) == 1;
}

// The number of parameters if the slot is none of them.
size_t parameter_position(const Program& program, int slot) {
  return std::ranges::find(program.inputs, slot, &Port::slot) - program.inputs.begin();
}

bool adds_one(const Program& body, const Step& step, int slot) {
  if (step.op != &ops::add) return false;
  return (step.inputs[0] == slot && is_one(body.slots[step.inputs[1]])) ||
         (step.inputs[1] == slot && is_one(body.slots[step.inputs[0]]));
}

bool is_only_one_result(const Program& body, int slot) {
  const auto reads = [&](const Step& step) { return std::ranges::count(step.inputs, slot) > 0; };
  return std::ranges::count(body.outputs, slot, &Port::slot) == 1 && std::ranges::none_of(body.steps, reads);
}

}  // namespace

std::optional<LoopCounter> find_loop_counter(const Step& loop) {
  const Program& condition = loop.programs[0];
  const Program& body = loop.programs[1];
  if (condition.steps.size() != 1) return std::nullopt;
  const Step& test = condition.steps[0];
  if (test.op != &ops::less || test.outputs[0] != condition.outputs[0].slot) return std::nullopt;

  const size_t variable = parameter_position(condition, test.inputs[0]);
  const int limit = test.inputs[1];
  // Constants and captures both come after the variables.
  if (variable >= body.outputs.size() || parameter_position(condition, limit) < body.outputs.size())
    return std::nullopt;
  if (!is_integer_scalar(condition.slots[test.inputs[0]]) || !is_integer_scalar(condition.slots[limit]))
    return std::nullopt;

  const int next = body.outputs[variable].slot;
  const auto increment = std::ranges::find_if(body.steps, [&](const Step& step) {
    return step.outputs[0] == next && adds_one(body, step, body.inputs[variable].slot);
  });
  if (increment == body.steps.end() || !increment->releases.empty() || !is_only_one_result(body, next))
    return std::nullopt;
  return LoopCounter{variable, limit, static_cast<int>(increment - body.steps.begin())};
}

}  // namespace graphmill
