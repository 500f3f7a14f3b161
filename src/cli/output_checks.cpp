#include "cli/output_checks.h"

#include <absl/strings/match.h>

#include <filesystem>

#include "base/draft_file.h"
#include "base/error_context.h"

namespace graphmill {

void protect_inputs(const Verb& verb, const Options& options) {
  if (&verb == &opt_verb && absl::EndsWithIgnoreCase(options.model, ".gmir")) return;
  if (&verb == &compile_verb && absl::EndsWithIgnoreCase(options.model, ".gmill")) return;
  std::error_code missing;
  for (const std::string& output : {options.output_file, options.trace_file}) {
    if (std::filesystem::equivalent(output, options.model, missing))
      fail(ErrorKind::bad_input, "{}: is the model; give the output another name", output);
    if (std::filesystem::equivalent(output, options.training.data_file, missing))
      fail(ErrorKind::bad_input, "{}: is the training data; give the output another name", output);
  }
}

void require_writable(const std::string& path) {
  std::error_code missing;
  const std::filesystem::file_status status = std::filesystem::status(path, missing);
  if (is_directory(status)) fail(ErrorKind::io, "{}: cannot write: it is a folder", path);
  // Closing a pipe would end its reader's input.
  if (!is_other(status)) with_context(path, [&] { const DraftFile trial(path); });
}

}  // namespace graphmill
