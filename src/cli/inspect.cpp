#include <fmt/core.h>

#include "cli/job.h"
#include "cli/json.h"
#include "report/formatting.h"

namespace graphmill {
namespace {

// The most frequent come first.
std::string count_table(std::string_view heading, const std::map<std::string, int>& counts) {
  std::multimap<int, std::string, std::greater<>> by_count;
  for (const auto& [op, count] : counts) by_count.emplace(count, op);
  Rows rows;
  for (const auto& [count, op] : by_count) rows.push_back({op, std::to_string(count)});
  return table(heading, rows);
}

// Empty for a model without signatures and variables.
std::string tensorflow_tables(const ModelSummary& summary) {
  Rows signatures;
  for (const std::string& key : summary.signatures) signatures.push_back({key});
  std::string text;
  if (!signatures.empty()) text += table("Signatures", signatures) + "\n";
  if (!summary.variables.empty()) text += type_table("Variables", summary.variables) + "\n";
  return text;
}

std::string inspect(const Options& options) {
  const ModelSummary summary = Job(options).summarise();
  if (options.json) return json_of(summary);
  return fmt::format("Format: {}\nWeights: {}\n\n{}\n{}\n{}{}\n{}", summary.format,
                     byte_size(summary.weight_bytes), type_table("Inputs", summary.inputs),
                     type_table("Outputs", summary.outputs), tensorflow_tables(summary),
                     count_table("Ops", summary.op_counts),
                     count_table("Unsupported ops", summary.unsupported_ops));
}

}  // namespace

const Verb inspect_verb{
    "inspect", "Lists the model's inputs, outputs, signatures, variables and ops, and every unsupported op",
    R"(Only what the outputs need is listed, so --fetch and -i show whether a part of a model can run.
Unsupported ops are a finding, not an error: the exit status is still 0.

Examples:
  graphmill inspect model.onnx
  graphmill inspect model.onnx --fetch features --json)",
    inspect};

}  // namespace graphmill
