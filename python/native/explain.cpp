#include "cli/explain.h"

#include "api/settings.h"
#include "native/arrays.h"
#include "native/calls.h"

namespace graphmill::python {
namespace {

// Gives the text, the JSON and the page. Without runs there is no profile.
nb::tuple explain(nb::handle path, const nb::dict& arrays, int runs, const Settings& settings) {
  const Options options{.model = bytes_in(path),
                        .request = settings.request,
                        .pipeline = settings.pipeline,
                        .threads = settings.threads,
                        .runs = runs,
                        .checks_weights = settings.checks_weights,
                        .profiles = runs > 0};
  const NamedTensors feeds = tensors_from(arrays);
  const ExplainedModel explained =
      interruptibly([&] { return explain_model(options, feeds, true, {.limits = settings.limits}); });
  return nb::make_tuple(text_from(explained.text), text_from(explained.json), text_from(explained.page));
}

}  // namespace

void bind_explain(nb::module_& module) {
  module.def("explain", explain);
}

}  // namespace graphmill::python
