#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "api/graph_builder.h"
#include "api/settings.h"
#include "native/arrays.h"
#include "native/calls.h"

namespace graphmill::python {

void bind_builder(nb::module_& module) {
  using Id = GraphBuilder::ValueId;
  using Ids = GraphBuilder::ValueIds;
  using Name = const std::string&;
  nb::class_<GraphBuilder>(module, "Builder")
      .def_static("create",
                  [](const Settings& settings) { return new GraphBuilder(settings.request.custom_ops); })
      .def("input", [](GraphBuilder& self, Name name,
                       nb::handle type) { return self.input(name, type_from(type, Dim::symbol)); })
      .def("constant", [](GraphBuilder& self, nb::handle array) { return self.constant(tensor_from(array)); })
      .def("variable",
           [](GraphBuilder& self, Name name, nb::handle array) {
             const Tensor initial = tensor_from(array);
             self.variable(name, initial);
             return text_from(name_of(initial.type));
           })
      .def("op", [](GraphBuilder& self, Name name, const Ids& inputs,
                    const nb::dict& attributes) { return self.op(name, inputs, tensors_from(attributes)); })
      .def("output", &GraphBuilder::output)
      .def("control_edge", &GraphBuilder::control_edge)
      .def("set_stream_label", &GraphBuilder::set_stream_label)
      .def("describe",
           [](const GraphBuilder& self, Id value) { return description_of("", self.type_of(value)); })
      .def("begin", [](GraphBuilder& self, Name op, const Ids& inputs) { return self.begin(op, inputs); })
      .def("next", [](GraphBuilder& self, const Ids& results) { return self.next(results); })
      .def("end", [](GraphBuilder& self, const Ids& results) { return self.end(results); });
}

}  // namespace graphmill::python
