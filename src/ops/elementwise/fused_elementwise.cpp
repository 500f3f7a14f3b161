#include "ops/elementwise/fused_elementwise.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "base/pacer.h"
#include "ir/op_rules.h"
#include "ops/common/strided_walk.h"
#include "ops/common/type_rules.h"
#include "ops/elementwise/activation.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/elementwise.h"
#include "ops/elementwise/elementwise_rules.h"
#include "ops/elementwise/functions.h"

namespace graphmill {
namespace {

using Kind = FusedOperand::Kind;

const Op* fusable_op_named(std::string_view name) {
  if (name == ops::activate.name) return &ops::activate;
  for (const ElementwiseFunction& function : elementwise_functions()) {
    if (function.op->name == name && is_fusable(*function.op)) return function.op;
  }
  return nullptr;
}

std::span<const FusedOperand> operands_of(const FusedInstruction& instruction) {
  return std::span(instruction.operands).first(instruction.op->required_inputs);
}

std::string print_program(const std::vector<FusedInstruction>& instructions) {
  std::string text;
  for (const FusedInstruction& instruction : instructions) {
    text += fmt::format("{}r{} = {}", text.empty() ? "" : "; ", instruction.target, instruction.op->name);
    for (const FusedOperand& operand : operands_of(instruction)) {
      text += operand.kind == Kind::number
                  ? fmt::format(" {}", operand.number)
                  : fmt::format(" {}{}", operand.kind == Kind::input ? 'x' : 'r', operand.index);
    }
    if (instruction.op != &ops::activate) continue;
    const auto& activation = instruction.attributes.as<Activation>();
    text += fmt::format(" {} {} {}", static_cast<int>(activation.kind), activation.alpha, activation.beta);
  }
  return text;
}

int parse_index(const std::string& word, int limit) {
  int index = 0;
  if (!absl::SimpleAtoi(word, &index) || index < 0 || index >= limit)
    fail(ErrorKind::bad_model, "the program has '{}' where an index below {} belongs", word, limit);
  return index;
}

float parse_number(const std::string& word) {
  float number = 0;
  if (!absl::SimpleAtof(word, &number))
    fail(ErrorKind::bad_model, "the program has '{}' where a number belongs", word);
  return number;
}

FusedOperand parse_operand(const std::string& word) {
  if (!word.starts_with('x') && !word.starts_with('r')) return {.number = parse_number(word)};
  return {word.starts_with('x') ? Kind::input : Kind::in_register,
          parse_index(word.substr(1), max_fused_values)};
}

FusedInstruction parse_instruction(const std::string& text) {
  constexpr int first_operand = 3;
  constexpr int activation_words = 3;
  const int activation_kinds = static_cast<int>(activation_definitions().size()) + 1;
  const std::vector<std::string> words = absl::StrSplit(text, ' ', absl::SkipEmpty());
  const Op* op = words.size() > first_operand ? fusable_op_named(words[2]) : nullptr;
  const int extra_words = first_operand + (op == &ops::activate ? activation_words : 0);
  if (op == nullptr || std::ssize(words) != op->required_inputs + extra_words || !words[0].starts_with('r') ||
      words[1] != "=")
    fail(ErrorKind::bad_model, "'{}' is no instruction", text);
  FusedInstruction instruction{.op = op, .target = parse_operand(words[0]).index};
  for (int index = 0; index < instruction.op->required_inputs; ++index)
    instruction.operands[index] = parse_operand(words[first_operand + index]);
  if (instruction.op == &ops::activate) {
    const auto fields = std::span(words).last(activation_words);
    instruction.attributes = Activation{static_cast<ActivationKind>(parse_index(fields[0], activation_kinds)),
                                        parse_number(fields[1]), parse_number(fields[2])};
  }
  return instruction;
}

void check_program(const std::vector<FusedInstruction>& instructions, int input_count) {
  if (instructions.empty()) fail(ErrorKind::bad_model, "the program is empty");
  std::array<bool, max_fused_values> is_written = {};
  for (const FusedInstruction& instruction : instructions) {
    for (const FusedOperand& operand : operands_of(instruction)) {
      if (operand.kind == Kind::input && operand.index >= input_count)
        fail(ErrorKind::bad_model, "the program reads x{}, but there is no such input", operand.index);
      if (operand.kind == Kind::in_register && !is_written[operand.index])
        fail(ErrorKind::bad_model, "the program reads r{} before it writes it", operand.index);
    }
    is_written[instruction.target] = true;
  }
}

void infer_fused(TypeContext& context) {
  check_program(context.attributes<FusedElementwiseAttributes>().instructions, context.input_count());
  for (int index = 0; index < context.input_count(); ++index) {
    if (!context.has_input(index)) fail(ErrorKind::bad_model, "input {} is missing", index);
    if (context.input(index).element != ElementType::boolean)
      require_element(context.input(index), ElementType::float32, "each input that is not bool");
  }
  context.add_output(broadcast_type(context, ElementType::float32));
}

// The elements of `source` that broadcast to a stretch of the result.
void read_broadcast(const TensorView& source, const Shape& result, int64_t begin, std::span<float> target) {
  const Shape strides = broadcast_strides(source.shape, result.size());
  for (size_t index = 0; index < target.size(); ++index) {
    int64_t position = begin + static_cast<int64_t>(index);
    int64_t offset = 0;
    for (size_t axis = result.size(); axis-- > 0; position /= result[axis])
      offset += position % result[axis] * strides[axis];
    target[index] =
        source.type == ElementType::boolean ? source.as<bool>()[offset] : source.as<float>()[offset];
  }
}

// Runs the instructions' own plain kernels on one chunk at a time.
class ChunkContext final : public KernelContext {
 public:
  explicit ChunkContext(const KernelContext& whole) : whole_(whole) {
    outputs = {&result_, 1};
    workers = whole.workers;
  }

  const TensorView& allocate_output(int /*index*/, const Shape& /*shape*/) override { return result_; }

  void run(int64_t begin, int64_t count) {
    const auto& instructions = whole_.attributes<FusedElementwiseAttributes>().instructions;
    for (int index = 0; index < whole_.input_count(); ++index)
      read_broadcast(whole_.input(index), whole_.output().shape, begin, std::span(inputs_[index], count));
    for (const FusedInstruction& instruction : instructions) {
      const std::array views = {view_of(instruction.operands[0], count),
                                view_of(instruction.operands[1], count),
                                view_of(instruction.operands[2], count)};
      const std::array pointers = {&views[0], &views[1], &views[2]};
      const bool is_last = &instruction == &instructions.back();
      inputs = std::span(pointers).first(instruction.op->required_inputs);
      result_ = {ElementType::float32,
                 {count},
                 is_last ? whole_.output().as<float>() + begin : registers_[instruction.target]};
      fields = &instruction.attributes;
      instruction.op->kernel(*this);
    }
    inputs = {};
  }

 private:
  TensorView view_of(const FusedOperand& operand, int64_t count) {
    if (operand.kind == Kind::number) return {ElementType::float32, {}, const_cast<float*>(&operand.number)};
    return {
        ElementType::float32, {count}, (operand.kind == Kind::input ? inputs_ : registers_)[operand.index]};
  }

  const KernelContext& whole_;
  TensorView result_;
  float inputs_[max_fused_values][elementwise_chunk];
  float registers_[max_fused_values][elementwise_chunk];
};

double fused_flops(const KernelContext& step) {
  return rules::elements(step.output()) * step.attributes<FusedElementwiseAttributes>().instructions.size();
}

void run_fused(KernelContext& context) {
  ChunkContext chunk(context);
  const int64_t total = context.output().size();
  Pacer pacer;
  for (int64_t done = 0; done < total; done += elementwise_chunk) {
    pacer.count(elementwise_chunk);
    chunk.run(done, std::min(elementwise_chunk, total - done));
  }
}

}  // namespace

void FusedElementwiseAttributes::visit(AttributeVisitor& visitor) {
  const std::string before = print_program(instructions);
  std::string text = before;
  visitor.field("program", text);
  if (text == before) return;
  const std::vector<std::string> lines = absl::StrSplit(text, ';');
  instructions.clear();
  for (const std::string& line : lines) instructions.push_back(parse_instruction(line));
}

bool is_fusable(const Op& op) {
  return &op == &ops::activate || &op == &ops::pow || fast_function_of(op) != nullptr;
}

constinit const Op ops::fused_elementwise = {.name = "FusedElementwise",
                                             .summary = "A program of float32 elementwise ops.",
                                             .inputs = "first, others...",
                                             .max_inputs = max_fused_values,
                                             .default_attributes = defaults_of<FusedElementwiseAttributes>,
                                             .infer = infer_fused,
                                             .kernel = run_fused,
                                             .in_place_inputs = input_bit(max_fused_values) - 1,
                                             .is_elementwise = true,
                                             .is_internal = true,
                                             .flops = fused_flops};

}  // namespace graphmill
