#include "api/loaded_model.h"

#include <algorithm>
#include <cstddef>

namespace graphmill {

LoadedModel::LoadedModel(CompiledModel compiled, int threads, const RunLimits& limits)
    : compiled_(std::move(compiled)),
      inputs_(types_of(compiled_.program, compiled_.program.inputs)),
      outputs_(types_of(compiled_.program, compiled_.program.outputs)),
      executors_(compiled_.program, threads, limits) {}

std::vector<Tensor> LoadedModel::run(const NamedTensors& feeds, RunOptions options) const {
  return run_arranged(arrange_feeds(compiled_.program, feeds), std::move(options));
}

std::vector<Tensor> LoadedModel::run_arranged(std::span<const Tensor> feeds, RunOptions options) const {
  return executors_.run(*compiled_.state, feeds, std::move(options));
}

std::vector<TensorView> LoadedModel::arrange_buffers(const NamedTensors& buffers) const {
  std::vector<TensorView> arranged(outputs_.size());
  for (const auto& [name, buffer] : buffers) {
    const auto output = std::ranges::find(outputs_, name, &NamedType::name);
    if (output == outputs_.end()) fail(ErrorKind::bad_input, "the model has no output '{}'", name);
    if (buffer.type == ElementType::string)
      fail(ErrorKind::bad_input, "output '{}': strings cannot go into the caller's buffer", name);
    TensorView& place = arranged[output - outputs_.begin()];
    if (place.data != nullptr) fail(ErrorKind::bad_input, "output '{}' is given two buffers", name);
    place = static_cast<const TensorView&>(buffer);
    // An empty buffer may have no address, which would pass for no buffer.
    static std::max_align_t nowhere;
    if (place.data == nullptr) place.data = &nowhere;
  }
  return arranged;
}

std::vector<NamedType> types_of(const Program& program, std::span<const Port> ports) {
  std::vector<NamedType> types;
  for (const Port& port : ports) types.push_back({port.name, program.slots[port.slot].type});
  return types;
}

}  // namespace graphmill
