#include "api/size_labels.h"
#include "c_api/list.h"

namespace graphmill::c_api {
namespace {

void call(graphmill_op_function function, void* user, const graphmill_list& inputs,
          const NamedTensors& attributes, graphmill_list& outputs) {
  if (const char* message = function(user, &inputs, list_of(attributes).get(), &outputs))
    throw Error(ErrorKind::bad_input, message);
}

CustomOp custom_op(graphmill_op_function describe, graphmill_op_function run,
                   const std::shared_ptr<void>& user) {
  CustomOp op;
  if (run != nullptr) {
    op.run = [=](std::span<const Tensor> inputs, const NamedTensors& attributes) {
      graphmill_list given;
      graphmill_list outputs;
      for (const Tensor& input : inputs) given.add("", input);
      call(run, user.get(), given, attributes, outputs);
      std::vector<Tensor> results;
      for (auto& [name, tensor] : outputs.tensors()) results.push_back(std::move(tensor));
      return results;
    };
  }
  if (describe == nullptr) return op;
  op.describe = [=](std::span<const TensorType> inputs, const NamedTensors& attributes) {
    graphmill_list given;
    graphmill_list outputs;
    for (const TensorType& input : inputs) given.describe("", input);
    call(describe, user.get(), given, attributes, outputs);
    std::vector<TensorType> types;
    types.reserve(outputs.entries.size());
    for (const auto& entry : outputs.entries)
      types.push_back(type_in(entry->view, [&](std::string_view name) { return size_among(inputs, name); }));
    return types;
  };
  return op;
}

}  // namespace
}  // namespace graphmill::c_api

using namespace graphmill::c_api;

graphmill_status graphmill_options_create(graphmill_options** options) {
  return guarded([&] {
    graphmill_options*& result = required(options, "options");
    result = std::make_unique<graphmill_options>().release();
  });
}

graphmill_status graphmill_options_set(graphmill_options* options, const char* key, const char* value) {
  return guarded([&] {
    required(options, "options").settings.set(required_text(key, "key"), required_text(value, "value"));
  });
}

graphmill_status graphmill_options_add_op(graphmill_options* options, const char* name,
                                          graphmill_op_function describe, graphmill_op_function run,
                                          void* user, void (*release)(void*)) {
  return guarded([&] {
    graphmill::CustomOp op = custom_op(describe, run, own_user_data(user, release));
    required(options, "options").settings.add_op(required_text(name, "name"), std::move(op));
  });
}

void graphmill_options_free(graphmill_options* options) {
  delete options;
}
