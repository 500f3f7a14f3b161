#include "cli/job.h"
#include "cli/json.h"

namespace graphmill {
namespace {

std::string explain_model(const Options& options) {
  const Job job(options);
  const CompiledModel model = job.compile();
  Explanation explanation;
  job.with_completed_feeds(model.program, [&](std::span<const Tensor> feeds) {
    explanation = explain(model, feeds, options.threads);
  });
  return options.json ? json_of(explanation) : to_string(explanation);
}

}  // namespace

const Verb explain_verb{
    "explain", "Shows what the compiler did: passes, steps, kernels and memory",
    R"(Nothing is run. Shapes and memory are given for the fed inputs. A size that the model leaves open
is 1, unless --shape or a fed input sets it.

Examples:
  graphmill explain model.onnx
  graphmill explain bert.onnx --inputs batch.npz --json)",
    explain_model};

}  // namespace graphmill
