// The record that holds all there is to know about an op, and what its type rule sees.
#pragma once

#include <limits>

#include "ir/attributes.h"

namespace graphmill {

class KernelContext;
class State;
struct TypeContext;

constexpr int any_number = std::numeric_limits<int>::max();
// A set of input positions, one bit each.
using InputSet = std::uint32_t;
constexpr InputSet input_bit(int index) {
  return index < 32 ? InputSet{1} << index : 0;
}

struct Op {
  std::string_view name;
  // Inputs past the required ones are optional: null, or left off. With any_number, none may be null.
  int required_inputs = 1;
  int max_inputs = 1;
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
  // The variables that it writes. It may read them too.
  std::vector<std::string> (*updated_variables)(const Attributes&) = nullptr;
  // For an op whose declared output shapes may bring in symbols, as a graph input's do: the shapes that its
  // next run will give, or nothing at the end of the data. The executor binds them before the run.
  std::optional<std::vector<Shape>> (*peek_shapes)(const Attributes&, State&, int threads) = nullptr;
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
