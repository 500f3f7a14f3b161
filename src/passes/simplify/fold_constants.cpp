// A node that reads only constants is computed once, unless that would blow the model up.
#include <algorithm>

#include "base/run_budget.h"
#include "ir/evaluate.h"
#include "passes/common/quantised_values.h"
#include "passes/pass.h"

namespace graphmill {
namespace {

// Counts elements and not bytes, so that weights stored in a narrow type still widen.
constexpr int64_t max_added_elements = int64_t{1} << 18;
// A count of elements bounds neither the length of strings nor the work of a product or a pool.
constexpr size_t max_bytes_for_an_element = 256;
constexpr double max_seconds = 10;

// Work that goes with the size of the weights is worth doing once whatever the limit, or each run would have
// it.
double seconds_for(int64_t elements, const PassSettings& settings) {
  constexpr double seconds_for_an_element = 1e-7;
  const double limit = settings.fold_seconds.value_or(max_seconds);
  return std::min(max_seconds, std::max(limit, seconds_for_an_element * static_cast<double>(elements)));
}

bool is_foldable(const Node& node) {
  if (node.op().kernel == nullptr || node.op().has_effects) return false;
  if (node.input_count() == 0 || node.output_count() == 0) return false;
  if (is_compressed_weights(node)) return false;
  return std::ranges::all_of(
      node.inputs(), [](const Value* input) { return input == nullptr || input->constant() != nullptr; });
}

// An input counts once however often it is read, or a chain of Concat(x, x) could double without end.
int64_t element_allowance(const Node& node) {
  std::vector<Value*> inputs = node.inputs();
  std::ranges::sort(inputs);
  inputs.erase(std::unique(inputs.begin(), inputs.end()), inputs.end());
  int64_t allowance = max_added_elements;
  for (const Value* input : inputs) {
    if (input != nullptr) allowance += input->constant()->size();
  }
  return allowance;
}

int64_t foreseen_elements(const Node& node) {
  int64_t count = 0;
  for (int index = 0; index < node.output_count(); ++index) {
    if (const std::optional<Shape> shape = node.output(index).type().constant_shape()) {
      count += element_count(*shape);
    }
  }
  return count;
}

// Empty where the results are too large.
std::vector<Tensor> compute(const Node& node, const PassSettings& settings) {
  const std::optional<Shape> shape = node.output().type().constant_shape();
  if (node.op().is_view && shape) return {node.input(0).constant()->reshaped(*shape)};

  const int64_t allowance = element_allowance(node);
  if (foreseen_elements(node) > allowance) return {};
  std::vector<const TensorView*> inputs;
  for (const Value* input : node.inputs()) inputs.push_back(input != nullptr ? input->constant() : nullptr);
  const auto budget = std::make_shared<RunBudget>(RunLimits{
      .memory_bytes = allowance * max_bytes_for_an_element, .seconds = seconds_for(allowance, settings)});
  const RunBudget::Scope scope(budget.get());
  std::vector<Tensor> results = evaluate(node.op(), inputs, node.fields());
  int64_t count = 0;
  for (const Tensor& result : results) count += result.size();
  if (count > allowance) return {};
  return results;
}

bool fold_constant(Node& node, Rewriter& rewriter) {
  if (!is_foldable(node)) return false;
  std::vector<Tensor> results;
  try {
    results = compute(node, *rewriter.settings);
  } catch (const Error&) {
    // The node reports its own failure if it ever runs.
    return false;
  }
  if (results.empty()) return false;
  std::vector<Value*> values(results.size());
  for (size_t index = 0; index < results.size(); ++index) values[index] = &rewriter.constant(results[index]);
  rewriter.replace(node, values);
  return true;
}

}  // namespace

const Pass passes::fold_constants = {.name = "fold-constants", .rewrite = fold_constant};

}  // namespace graphmill
