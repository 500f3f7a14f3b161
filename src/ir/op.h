// The record that holds all there is to know about an op, and what its type rule sees.
#pragma once

#include <limits>

#include "ir/attributes.h"

namespace graphmill {

class KernelContext;
class Node;
class Resources;
class Value;
struct AxisLink;
struct InputAxis;
struct Relayout;
struct TypeContext;
struct WeightedSum;

constexpr int any_number = std::numeric_limits<int>::max();
// A set of input positions, one bit each.
using InputSet = std::uint32_t;
constexpr InputSet all_inputs = ~InputSet{0};
constexpr InputSet input_bit(int index) {
  return index < 32 ? InputSet{1} << index : 0;
}

struct InputCounts {
  int required = 0;
  int max = 0;
};

// Reads a list such as "x[rows, n], bias?" or "first, others...". Shapes in brackets are only for the reader.
constexpr InputCounts count_inputs(std::string_view names) {
  InputCounts counts;
  int depth = 0;
  for (size_t index = 0; index < names.size(); ++index) {
    const char last = names[index];
    depth += (last == '[' ? 1 : 0) - (last == ']' ? 1 : 0);
    if (depth > 0 || (index + 1 < names.size() && names[index + 1] != ',')) continue;
    if (last != '?' && last != '.') ++counts.required;
    counts.max = last == '.' || counts.max == any_number ? any_number : counts.max + 1;
  }
  return counts;
}

// How an op that computes nothing takes its output's elements from its inputs.
enum class Movement : std::uint8_t {
  none,        // It computes them.
  rearranges,  // As Transpose and Concat do.
  embeds,      // All of an input, inside a larger tensor, as Pad does.
  repeats,     // Copies of all of input 0.
  picks,       // Some of input 0, of which it reads no more. A dataset that picks leaves its elements whole.
};

// Whether an op on float16 or bfloat16 may compute in float32 and hand its result on unrounded. One that
// jumps, as Floor does, may not: it would turn a rounding into a whole step.
enum class Halves : std::uint8_t { unstated, in_float32, as_given };

// The rules that elementwise ops and views have by default. Other shared rules are in ir/op_rules.h.
namespace rules {
AxisLink broadcast_axes(const InputAxis& from);
// Input 0 keeps all its axes. Other inputs are parameters.
AxisLink same_axes(const InputAxis& from);
AxisLink reshaped_axes(const InputAxis& from);
bool relayout_all_inputs(const Node& node, Relayout& layout);
double flop_per_float_output(const KernelContext& step);
}  // namespace rules

// Passes ask the record, and keep no lists of ops. Many fields default to what follows from earlier ones, and
// tests/graphs/op_record_test.cpp fails for a record that leaves out what it needs.
struct Op {
  std::string_view name;
  // For docs/ops.md: what the op gives, and the names of its inputs.
  std::string_view summary;
  std::string_view inputs = "x";
  // Inputs past the required ones are optional: null, or left off. With any_number, none may be null.
  int required_inputs = count_inputs(inputs).required;
  int max_inputs = count_inputs(inputs).max;
  // Null for an op without attributes.
  Attributes (*default_attributes)() = nullptr;
  // Every op but Output has an output, if only a scalar bool that says it is done.
  // Adds a type for each output, and fails on inputs or attributes that provably do not fit. The rule runs
  // again on the real shapes before a kernel does, so kernels need check only the elements, such as indices.
  // Given real inputs it must give constant shapes, unless the kernel itself calls allocate_output.
  void (*infer)(TypeContext&) = nullptr;
  // The plain kernel: oracle, constant folder and fallback.
  void (*kernel)(KernelContext&) = nullptr;
  // Inputs whose buffer the plain kernel can also use for its output, where type and shape are the same.
  InputSet in_place_inputs = 0;
  // Each output element depends only on the elements at its position in the broadcast inputs.
  bool is_elementwise = false;
  // The output has the bytes of input 0, so it may be a view of them.
  bool is_view = false;
  // Reads or changes state, so it is never pruned, folded or merged, and runs even for empty outputs.
  bool has_effects = false;
  // Changes a variable. Where no edge orders it against a read, it goes last.
  bool is_update = false;
  // Made by passes only. Text that holds one is a dump, outside the format's compatibility promise.
  bool is_internal = false;
  // The output is input 0, in its shape. The op adds at most a check, an order or a mark.
  bool is_pass_through = false;
  // The output lists the sizes of input 0, whose elements it does not read.
  bool gives_shape = false;

  // Where an axis of an input goes in an output (ir/axis_map.h).
  AxisLink (*axes)(const InputAxis&) = is_elementwise    ? rules::broadcast_axes
                                       : is_pass_through ? rules::same_axes
                                       : is_view         ? rules::reshaped_axes
                                                         : nullptr;
  // Adapts a node to inputs whose axes come in another order. Null, or false, where it cannot be done.
  bool (*relayout)(const Node&, Relayout&) = is_elementwise ? rules::relayout_all_inputs : nullptr;
  // By the op's definition, whatever a kernel does: a multiply-add is two, and a function such as exp is one.
  double (*flops)(const KernelContext&) = is_elementwise ? rules::flop_per_float_output : nullptr;
  Movement movement = is_view ? Movement::rearranges : Movement::none;
  Halves halves = is_elementwise ? Halves::in_float32 : Halves::unstated;
  // The op of sums is the sum of the ops, if all of these inputs are summed and the others are the same.
  InputSet linear_inputs = is_view ? input_bit(0) : 0;
  bool is_commutative = false;
  // The op is linear in any one of these inputs while all others stay the same, as a product is.
  InputSet factor_inputs = 0;
  // Each output element is an element of one of these inputs, unchanged, as with Concat, Where and Max.
  InputSet copied_inputs = movement != Movement::none || is_pass_through ? input_bit(0) : 0;
  // The inputs that are no data, but say how large the output is.
  InputSet size_inputs = 0;
  // As input 1, or as either if the op is commutative, it leaves the other input as it is, bit for bit.
  std::optional<double> neutral_element;
  // Applying it twice gives the input back.
  bool is_involution = false;
  // The order of its sums and products is left open, and with it the sign of a result that is zero.
  bool rounds_freely = false;
  // The input that the node's only output provably equals, or null. An elementwise op may still broadcast it.
  Value* (*unchanged_input)(const Node&) = nullptr;
  // Whether the node's output has just the sizes that input 1 lists, where none of them is negative.
  bool (*has_listed_shape)(const Node&) = nullptr;
  // For an op that sums input 0 times the weights of input 1 (ops/nn/weighted_sum.h).
  std::optional<WeightedSum> (*weighted_sum)(const Node&) = nullptr;

  // The state that an op with effects finds by name. One with none of these three rules is taken to change
  // all the rest: what handles point to, and the world outside. It may also read the variables that it
  // updates.
  std::vector<std::string> (*read_variables)(const Attributes&) = nullptr;
  std::vector<std::string> (*updated_variables)(const Attributes&) = nullptr;
  std::vector<std::string> (*advanced_counters)(const Attributes&) = nullptr;
  // Replaces its one variable by input 0.
  bool is_assignment = false;
  // The input that names the rows of its variable that it updates. Without that input it updates them all.
  std::optional<int> row_indices_input;
  // Ends the run where there is no batch, so it goes before all other effects.
  bool is_gate = false;
  // Changes the table that input 0 points to, as a training step may.
  bool updates_table = false;
  // Takes an element from the iterator that input 0 points to, and so runs its dataset's functions.
  bool reads_iterator = false;
  // The input that names the files that it reads.
  std::optional<int> path_input;
  // For an op whose declared output shapes may bring in symbols, as a graph input's do: the shapes that its
  // next run will give, or nothing at the end of the data. The executor binds them before the run.
  std::optional<std::vector<Shape>> (*peek_shapes)(const Attributes&, const Resources&) = nullptr;
};

struct TypeContext {
  struct Input {
    const TensorType* type = nullptr;
    const TensorView* constant = nullptr;
  };

  std::span<const Input> inputs;
  const Attributes& fields;
  // Set when the rule runs on real shapes.
  const Bindings* bindings = nullptr;
  std::vector<TensorType> outputs;

  int input_count() const { return static_cast<int>(inputs.size()); }
  bool has_input(int index) const { return index < input_count() && inputs[index].type != nullptr; }
  const TensorType& input(int index) const { return *inputs[index].type; }
  // The input's elements, or null where they are not known yet. For integers, prefer the type's contents.
  const TensorView* constant(int index) const { return inputs[index].constant; }
  template <typename Fields>
  const Fields& attributes() const {
    return fields.as<Fields>();
  }
  // Dimensions that stand in attributes go through this before use.
  Dim resolve(const Dim& dim) const { return bindings != nullptr ? dim.evaluate(*bindings) : dim; }
  void add_output(TensorType type) { outputs.push_back(std::move(type)); }
};

// Checks the number of inputs and the attributes' type, then applies the op's rule.
std::vector<TensorType> infer_types(const Op& op, const Attributes& attributes,
                                    std::span<const TypeContext::Input> inputs,
                                    const Bindings* bindings = nullptr);

// Ops that a text may name.
using OpList = std::vector<const Op*>;

}  // namespace graphmill
