#include <nanobind/stl/optional.h>

#include "api/settings.h"
#include "cli/json.h"
#include "cli/made_up_feeds.h"
#include "native/arrays.h"
#include "native/calls.h"
#include "report/verification.h"

namespace graphmill::python {
namespace {

// The report as JSON and as text.
nb::tuple verify(nb::handle path, const Settings& settings, const nb::dict& arrays,
                 const std::optional<nb::dict>& expected, std::optional<double> tolerance) {
  const std::string model = bytes_in(path);
  const NamedTensors given = tensors_from(arrays);
  ImportRequest request = settings.request;
  request_feeds(given, request);
  VerifyOptions options{.pipeline = settings.pipeline,
                        .threads = settings.threads,
                        .limits = settings.limits,
                        .tolerance = tolerance};
  if (expected) options.expected = tensors_from(*expected);
  options.feeds_for = [&](const Program& program) {
    NamedTensors feeds = options.expected ? NamedTensors() : make_up_feeds(program, given, {});
    feeds.insert(feeds.begin(), given.begin(), given.end());
    return feeds;
  };
  const Verification result = interruptibly([&] {
    if (settings.checks_weights) check_weights(model);
    return verify_model(model, request, options);
  });
  return nb::make_tuple(text_from(json_of(result)), text_from(describe_verification(result)));
}

}  // namespace

void bind_verify(nb::module_& module) {
  module.def("verify", verify, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none());
}

}  // namespace graphmill::python
