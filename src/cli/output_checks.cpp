#include "cli/output_checks.h"

#include <filesystem>

#include "api/compiled.h"
#include "base/error_context.h"
#include "base/files/draft_file.h"

namespace graphmill {
namespace {

bool belongs_to_checkpoint(const std::string& path, const std::string& prefix) {
  std::error_code unreadable;
  const auto resolved = [&](const std::filesystem::path& name) {
    return weakly_canonical(absolute(name, unreadable), unreadable).string();
  };
  const std::string file = resolved(path);
  return file == resolved(prefix + ".index") || file.starts_with(resolved(prefix + ".data-")) ||
         file.starts_with(resolved(prefix + ".progress")) ||
         file == resolved(std::filesystem::path(prefix).replace_filename("checkpoint"));
}

bool renews_in_place(const Options& options) {
  std::error_code missing;
  return std::filesystem::equivalent(options.output_file, options.model, missing) &&
         options.feed_files.empty() && options.feed_archives.empty() && options.texts.empty() &&
         options.pin_files.empty() &&
         with_context(options.model, [&] { return is_recompiled_whole(options.model, options.request); });
}

}  // namespace

OutputGuard guard_inputs(const Verb& verb, const Options& options) {
  if (&verb == &compile_verb && renews_in_place(options)) return OutputGuard(std::vector<std::string>());
  const std::string& prefix = options.training.checkpoint;
  if (!prefix.empty() && !options.output_file.empty() && belongs_to_checkpoint(options.output_file, prefix))
    fail(ErrorKind::bad_input, "{}: belongs to the checkpoint; give the output another name",
         options.output_file);
  return OutputGuard({options.output_file, options.trace_file});
}

void require_writable(const std::string& path) {
  std::error_code missing;
  const std::filesystem::file_status status = std::filesystem::status(path, missing);
  if (is_directory(status)) fail(ErrorKind::io, "{}: cannot write: it is a folder", path);
  // Closing a pipe would end its reader's input.
  if (!is_other(status)) with_context(path, [&] { const DraftFile trial(path); });
}

}  // namespace graphmill
