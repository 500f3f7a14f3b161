#include <fmt/core.h>

#include "cli/job.h"
#include "cli/json.h"
#include "report/formatting.h"

namespace graphmill {
namespace {

std::string compile_model(const Options& options) {
  const uint64_t bytes = Job(options).save();
  if (options.json) return json_of_file(options.output_file, bytes);
  return fmt::format("{}: {}\n", printable(options.output_file), byte_size(bytes));
}

void add_compile_flags(Flags& flags, Options& options) {
  flags.add_path("-o", "FILE.gmill", "The file to write", options.output_file, FlagUse::required);
  flags.add_switch(
      "--portable",
      "Leaves out the part for this release and processor: a smaller file that loads more slowly",
      options.portable_only);
}

}  // namespace

const Verb compile_verb{
    "compile", "Writes a compiled model, which loads at once and needs no other file",
    R"(Every verb takes the file as MODEL. Later releases and other processors open it too, and compile it
again as they load it. The fetches become its outputs. Of the feeds it takes the names, but not the sizes.

Examples:
  graphmill compile bert.onnx -o bert.gmill
  graphmill compile model.onnx --shape image=1x3x224x224 --fetch features -o features.gmill
  graphmill compile saved_model --signature predict --portable -o model.gmill)",
    compile_model, add_compile_flags};

}  // namespace graphmill
