#include "base/error_context.h"
#include "cli/job.h"
#include "cli/json.h"
#include "cli/shared_flags.h"
#include "cli/top_classes.h"
#include "report/preview.h"
#include "runtime/executor.h"

namespace graphmill {
namespace {

NamedTensors compute_outputs(const Options& options) {
  const Job job(options);
  const Program program = job.compile().program;
  const std::vector<Tensor> feeds = job.feeds(program);
  const std::vector<Tensor> results = with_context(options.model, [&] {
    return Executor(program, options.threads).run(feeds, {.limits = options.limits});
  });
  NamedTensors outputs;
  for (size_t index = 0; index < results.size(); ++index) {
    outputs.emplace_back(program.outputs[index].name, results[index]);
  }
  return outputs;
}

std::string run(const Options& options) {
  const std::vector<std::string> labels =
      options.labels_file.empty() ? std::vector<std::string>() : read_labels(options.labels_file);
  const NamedTensors outputs = compute_outputs(options);
  if (!options.output_file.empty()) write_npz(options.output_file, outputs);
  if (options.top > 0 || !labels.empty()) {
    const int count = options.top > 0 ? options.top : 5;
    return options.json ? json_of(top_classes(outputs, count, labels))
                        : describe_top_classes(outputs, count, labels);
  }
  if (options.json) return json_of(outputs);
  std::string text;
  for (const auto& [name, tensor] : outputs) text += preview(name, tensor);
  return text;
}

void add_flags(Flags& flags, Options& options) {
  add_results_flag(flags, "Saves the outputs under their names", options);
  flags.add("--top", "N", "Shows the N classes with the highest scores",
            [&](const std::string& value) { options.top = parse_count(value, largest_symbol_value); });
  flags.add("--labels", "FILE", "The classes' names, one a line. Implies --top 5",
            [&](const std::string& value) { options.labels_file = file_name(value); });
}

}  // namespace

const Verb run_verb{
    "run", "Runs the model once, and prints a short view of each output",
    R"(Feeds are NumPy files or photos. Their values are converted to the input's element type if they fit.

Examples:
  graphmill run model.onnx -i cat.jpg --top 5 --labels classes.txt
  graphmill run bert.onnx -i input_ids=ids.npy -i attention_mask=mask.npy -o results.npz
  graphmill run model.onnx --inputs batch.npz --fetch conv1_output --json)",
    run, add_flags};

}  // namespace graphmill
