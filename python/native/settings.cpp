#include "api/settings.h"

#include "api/size_labels.h"
#include "native/arrays.h"
#include "native/calls.h"

namespace graphmill::python {
namespace {

// The compiler handles only its own kind of failure, and adds the node's name to it.
template <typename Action>
auto in_python(const Action& action) {
  const HeldGil gil;
  try {
    return action();
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    throw Error(ErrorKind::bad_input, error.what());
  }
}

// Python may keep or change an array, so it gets copies.
NamedTensors copies_of(NamedTensors tensors) {
  for (auto& [name, tensor] : tensors) tensor = Tensor::copy_of(tensor);
  return tensors;
}

void add_op(Settings& settings, nb::handle name, nb::object run, nb::object describe) {
  CustomOp op;
  op.run = [run = shared(std::move(run))](std::span<const Tensor> inputs, const NamedTensors& attributes) {
    return in_python([&] {
      nb::list arrays;
      for (const Tensor& input : inputs) arrays.append(array_from(Tensor::copy_of(input)));
      std::vector<Tensor> results;
      for (const nb::handle result : call(*run, arrays, arrays_from(copies_of(attributes))))
        results.push_back(tensor_from(result));
      return results;
    });
  };
  if (!describe.is_none()) {
    op.describe = [describe = shared(std::move(describe))](std::span<const TensorType> inputs,
                                                           const NamedTensors& attributes) {
      return in_python([&] {
        nb::list descriptions;
        for (const TensorType& input : inputs) descriptions.append(description_of("", input));
        std::vector<TensorType> types;
        for (const nb::handle output : call(*describe, descriptions, arrays_from(copies_of(attributes))))
          types.push_back(
              type_from(output, [&](std::string_view label) { return size_among(inputs, label); }));
        return types;
      });
    };
  }
  settings.add_op(bytes_in(name), std::move(op));
}

}  // namespace

void bind_settings(nb::module_& module) {
  nb::class_<Settings>(module, "Settings")
      .def(nb::init<>())
      .def("set", [](Settings& settings, nb::handle key,
                     nb::handle value) { settings.set(bytes_in(key), bytes_in(value)); })
      .def("add_op", add_op, nb::arg(), nb::arg(), nb::arg().none());
}

}  // namespace graphmill::python
