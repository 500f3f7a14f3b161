// Each op's record must say what the passes ask of it, and the plain kernels must bear that out on the nodes
// of the text tests.
#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <set>

#include "flow/state_access.h"
#include "graphs/case_file.h"
#include "graphs/seeded.h"
#include "ir/evaluate.h"
#include "ir/op_rules.h"
#include "ir/subgraphs.h"
#include "ir/text.h"
#include "ops/op_set.h"
#include "ops/state/variables.h"

namespace graphmill {
namespace {

template <typename Fields>
bool has_attributes(const Op& op) {
  return op.default_attributes != nullptr && op.default_attributes().type() == typeid(Fields);
}

bool is_seen_into(const Op& op) {
  return op.axes != nullptr && op.axes != rules::opaque;
}

// Empty for a whole record.
std::string_view lack_of(const Op& op) {
  const InputCounts named = count_inputs(op.inputs);
  if (!op.summary.ends_with('.')) return "a sentence as its summary";
  if (named.required != op.required_inputs || (named.max != op.max_inputs && named.max != any_number))
    return "a name for each input";
  const bool names_files = op.inputs.find("path") != std::string_view::npos || op.inputs == "patterns";
  if (names_files && !op.path_input) return "path_input";
  if (has_attributes<VariableAttributes>(op) && op.read_variables == nullptr &&
      op.updated_variables == nullptr)
    return "read_variables or updated_variables";
  if (op.is_update && !op.is_internal && !has_attributes<SubgraphAttributes>(op) &&
      op.updated_variables == nullptr)
    return "updated_variables";
  if (op.has_effects) return "";
  if (op.axes == nullptr) return "axes, if only rules::opaque";
  if (!is_seen_into(op) || op.movement != Movement::none || op.is_pass_through) return "";
  if (op.flops == nullptr) return "flops, or a movement";
  return op.halves == Halves::unstated ? "halves" : "";
}

TEST(OpRecord, SaysWhatThePassesAsk) {
  for (const Op* op : all_ops()) EXPECT_EQ(lack_of(*op), "") << "in the record of " << op->name;
}

TEST(OpRecord, IsFoundWantingWhereItLeavesSomethingOut) {
  EXPECT_EQ(lack_of({.name = "New"}), "a sentence as its summary");
  EXPECT_EQ(lack_of({.summary = "New.", .max_inputs = 2}), "a name for each input");
  EXPECT_EQ(lack_of({.summary = "New."}), "axes, if only rules::opaque");
  EXPECT_EQ(lack_of({.summary = "New.", .axes = rules::same_axes}), "flops, or a movement");
  EXPECT_EQ(lack_of({.summary = "New.", .axes = rules::same_axes, .flops = rules::dense_flops}), "halves");
  EXPECT_EQ(lack_of({.summary = "New.", .is_elementwise = true}), "");
}

TEST(OpRecord, CountsInputsByTheirNames) {
  const auto counts = [](std::string_view names) {
    return std::pair(count_inputs(names).required, count_inputs(names).max);
  };
  EXPECT_EQ(counts(""), std::pair(0, 0));
  EXPECT_EQ(counts("x[..., n, n], bias[taps...]?"), std::pair(1, 2));
  EXPECT_EQ(counts("first, second?, others..."), std::pair(1, any_number));
}

TEST(OpRecord, TakesOnlyTheNamesOfStateForState) {
  const Graph graph = parse_graph(R"(gmir 1
    %v = ReadVariable() {name="loss", type=float32[]}
    %shown = Summary(%v) {kind=scalar, name="loss"}
    %set = AssignVariable(%v) {name="best", type=float32[]})",
                                  all_ops());
  const std::vector<Node*> nodes = graph.ordered_nodes();
  EXPECT_EQ(state_accesses_of(*nodes[0]), (StateAccesses{{"loss", false}}));
  EXPECT_EQ(state_accesses_of(*nodes[1]), (StateAccesses{{"", true}}));
  EXPECT_EQ(state_accesses_of(*nodes[2]), (StateAccesses{{"best", true}, {"*", false}}));
}

int64_t position_on(const Tensor& tensor, int axis, int64_t index) {
  return index / element_count(std::span(tensor.shape).subspan(axis + 1)) % tensor.shape[axis];
}

std::byte* element_of(const Tensor& tensor, int64_t index) {
  return static_cast<std::byte*>(tensor.data) + (index * size_of(tensor.type));
}

// Numerals, which most ops on strings accept.
Tensor made_up(ElementType type, const Shape& shape, size_t seed) {
  if (type == ElementType::complex64) {
    Shape pairs = shape;
    pairs.push_back(2);
    Tensor numbers = seeded_tensor(ElementType::float32, pairs, seed);
    numbers.type = type;
    numbers.shape = shape;
    return numbers;
  }
  if (type != ElementType::string) return seeded_tensor(type, shape, seed);
  std::vector<std::string> numerals(element_count(shape));
  for (std::string& numeral : numerals) numeral = std::to_string(1000 + (++seed * 37 % 1000));
  return Tensor::from_strings(shape, std::move(numerals));
}

bool is_same_element(const Tensor& first, int64_t index, const Tensor& second, int64_t other) {
  if (first.type == ElementType::string) return first.string_at(index) == second.string_at(other);
  return std::memcmp(element_of(first, index), element_of(second, other), size_of(first.type)) == 0;
}

// Runs one node's plain kernel on seeded inputs, and on variations of them.
class RecordProbe {
 public:
  explicit RecordProbe(const Node& node) : node_(node) {}

  // False where the node has inputs that cannot be made up, or rejects those.
  bool prepare() {
    for (const Value* value : node_.inputs()) {
      std::optional<Tensor>& input = inputs_.emplace_back();
      if (value == nullptr) continue;
      const ElementType element = value->type().element;
      const std::optional<Shape> shape = value->type().constant_shape();
      const std::optional<Shape> contents = value->type().constant_contents();
      if (!shape || element_count(*shape) > 4096 || element == ElementType::handle) return false;
      if (contents) {
        input = Tensor::from_integers(element, *shape, {contents->begin(), contents->end()});
      } else {
        input = value->constant() != nullptr ? *value->constant() : made_up(element, *shape, inputs_.size());
      }
    }
    const auto outputs = run(inputs_);
    if (outputs) outputs_ = *outputs;
    return outputs.has_value();
  }

  // Says whether the record claims anything that could be checked.
  bool check_axes() const {
    bool has_checked = false;
    for (int input = 0; input < node_.input_count(); ++input) {
      if (!inputs_[input] || inputs_[input]->size() == 0) continue;
      for (int axis = 0; axis < inputs_[input]->rank(); ++axis) {
        for (int output = 0; output < node_.output_count(); ++output) {
          SCOPED_TRACE(fmt::format("axis {} of input {}, in output {}", axis, input, output));
          has_checked |= check_link({.node = node_, .input = input, .axis = axis, .output = output});
        }
      }
    }
    return has_checked;
  }

  void check_algebra() const {
    const Op& op = node_.op();
    if (op.is_involution) {
      EXPECT_TRUE(identical(run({outputs_[0]})->front(), *inputs_[0]));
    }
    if (op.neutral_element) {
      const Tensor neutral = Tensor::from_doubles(inputs_[1]->type, {}, {*op.neutral_element});
      EXPECT_TRUE(identical(run({inputs_[0], neutral})->front(), *inputs_[0]));
    }
    if (outputs_[0].type != ElementType::float32) return;
    if (op.is_commutative) expect_sum({*run({inputs_[1], inputs_[0]})}, 0);
    if (op.linear_inputs != 0) expect_linear_in(op.linear_inputs);
    for (int input = 0; input < node_.input_count(); ++input) {
      if ((op.factor_inputs & input_bit(input)) != 0) expect_linear_in(input_bit(input));
    }
  }

  void check_copies() const {
    const Op& op = node_.op();
    if (op.is_pass_through) {
      EXPECT_TRUE(identical(outputs_[0], *inputs_[0]));
    }
    // Padding may be zeros that no input holds.
    if (op.copied_inputs == 0 || op.movement == Movement::embeds || outputs_[0].type != ElementType::float32)
      return;
    std::set<double> given;
    for (int input = 0; input < node_.input_count(); ++input) {
      const bool is_copied = op.copied_inputs == all_inputs || (op.copied_inputs & input_bit(input)) != 0;
      for (int64_t index = 0; is_copied && index < inputs_[input]->size(); ++index) {
        if (!std::isnan(inputs_[input]->double_at(index))) given.insert(inputs_[input]->double_at(index));
      }
    }
    for (int64_t index = 0; index < outputs_[0].size(); ++index)
      ASSERT_TRUE(std::isnan(outputs_[0].double_at(index)) || given.contains(outputs_[0].double_at(index)));
  }

 private:
  using Inputs = std::vector<std::optional<Tensor>>;

  std::optional<std::vector<Tensor>> run(const Inputs& inputs) const {
    std::vector<const TensorView*> views;
    for (const std::optional<Tensor>& input : inputs) views.push_back(input ? &*input : nullptr);
    try {
      return evaluate(node_.op(), views, node_.fields());
    } catch (const Error&) {
      return std::nullopt;
    }
  }

  static Tensor zeroed(const Tensor& tensor, const auto& is_zeroed) {
    if (tensor.type == ElementType::string) {
      std::vector<std::string> strings(tensor.size());
      for (int64_t index = 0; index < tensor.size(); ++index)
        strings[index] = is_zeroed(index) ? "0000" : tensor.string_at(index);
      return Tensor::from_strings(tensor.shape, std::move(strings));
    }
    Tensor copy = Tensor::uninitialised(tensor.type, tensor.shape);
    for (int64_t index = 0; index < tensor.size(); ++index) {
      std::memcpy(element_of(copy, index), element_of(tensor, index), size_of(tensor.type));
      if (is_zeroed(index)) std::memset(element_of(copy, index), 0, size_of(tensor.type));
    }
    return copy;
  }

  // With zeros at the last position of the axis, or else at all others.
  std::optional<std::vector<Tensor>> run_zeroed(const InputAxis& from, bool last) const {
    Inputs inputs = inputs_;
    const Tensor& tensor = *inputs_[from.input];
    inputs[from.input] = zeroed(tensor, [&](int64_t index) {
      return (position_on(tensor, from.axis, index) == tensor.shape[from.axis] - 1) == last;
    });
    return run(inputs);
  }

  void expect_linear_in(InputSet summed) const {
    Inputs odd = inputs_;
    Inputs even = inputs_;
    for (int input = 0; input < node_.input_count(); ++input) {
      if ((summed & input_bit(input)) == 0) continue;
      odd[input] = zeroed(*inputs_[input], [](int64_t index) { return index % 2 == 0; });
      even[input] = zeroed(*inputs_[input], [](int64_t index) { return index % 2 == 1; });
    }
    expect_sum({*run(odd), *run(even)}, 0);
  }

  void expect_sum(const std::vector<std::vector<Tensor>>& terms, int output) const {
    for (int64_t index = 0; index < outputs_[output].size(); ++index) {
      const double wanted = outputs_[output].double_at(index);
      double sum = 0;
      double magnitude = 1;
      for (const std::vector<Tensor>& term : terms) {
        sum += term[output].double_at(index);
        magnitude += std::abs(term[output].double_at(index));
      }
      if (std::isfinite(wanted) && std::isfinite(sum)) {
        ASSERT_NEAR(sum, wanted, 1e-4 * magnitude);
      }
    }
  }

  bool check_link(const InputAxis& from) const {
    using enum AxisLink::Kind;
    const AxisLink link = link_of(from);
    const Tensor& before = outputs_[from.output];
    EXPECT_TRUE(link.to ? *link.to >= 0 && *link.to < before.rank() : link.kind != kept);
    if (link.kind != kept && link.kind != cut && link.kind != summed) return false;
    const auto changed = run_zeroed(from, true);
    if (!changed || changed->at(from.output).shape != before.shape) return false;
    if (link.kind == summed) {
      if (before.type == ElementType::float32) expect_sum({*changed, *run_zeroed(from, false)}, from.output);
      return before.type == ElementType::float32;
    }
    const int64_t last = inputs_[from.input]->shape[from.axis] - 1;
    if (last == 0 || !link.start.is_constant()) return false;
    for (int64_t index = 0; index < before.size(); ++index) {
      const int64_t read = link.start.value() + (link.to ? position_on(before, *link.to, index) : 0);
      const bool differs = !is_same_element(before, index, changed->at(from.output), index);
      if (read <= last && (!differs || read == last)) continue;
      ADD_FAILURE() << "element " << index << " should read only position " << read;
      break;
    }
    return true;
  }

  const Node& node_;
  Inputs inputs_;
  std::vector<Tensor> outputs_;
};

TEST(OpRecord, AgreesWithThePlainKernels) {
  const OpList ops = all_ops();
  std::set<const Op*> checked;
  for (const char* folder : {"ops", "passes"}) {
    for (const GraphCase& test : read_cases(folder)) {
      if (test.error) continue;
      const Graph graph = parse_graph(with_seeded_tensors(test.text), ops);
      for (const Node* node : graph.ordered_nodes()) {
        SCOPED_TRACE(fmt::format("{} in {}: {}", node->op().name, test.file, test.name));
        RecordProbe probe(*node);
        const bool says_nothing = !is_seen_into(node->op()) && node->op().linear_inputs == 0;
        if (says_nothing || !probe.prepare()) continue;
        if (probe.check_axes()) checked.insert(&node->op());
        probe.check_algebra();
        probe.check_copies();
      }
    }
  }
  for (const Op* op : ops) {
    const bool has_own_rule =
        is_seen_into(*op) && !op->is_elementwise && !op->is_view && !op->is_pass_through && !op->is_internal;
    EXPECT_TRUE(!has_own_rule || checked.contains(op))
        << "no text test has a " << op->name << " of constant shapes";
  }
}

}  // namespace
}  // namespace graphmill
