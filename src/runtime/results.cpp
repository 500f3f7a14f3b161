#include "runtime/results.h"

#include <algorithm>

#include "base/run_budget.h"

namespace graphmill {
namespace {

bool overlap(const TensorView& first, const TensorView& second) {
  const std::less<const std::byte*> before;
  return first.size() > 0 && second.size() > 0 &&
         before(first.as<std::byte>(), second.as<std::byte>() + second.bytes()) &&
         before(second.as<std::byte>(), first.as<std::byte>() + first.bytes());
}

void require_fit(const ProgramRun& run, size_t index, const TensorView& buffer) {
  const TensorView& result = run.result(index);
  if (buffer.type == result.type && buffer.shape == result.shape) return;
  fail(ErrorKind::bad_input, "output '{}' is {}, but its buffer is {}", run.program.outputs[index].name,
       to_string(TensorType{result.type, dims_of(result.shape)}),
       to_string(TensorType{buffer.type, dims_of(buffer.shape)}));
}

// The first output in a result buffer takes it, and any other is copied.
Tensor take_result(ProgramRun& run, size_t index) {
  const Program& program = run.program;
  const TensorView& value = run.result(index);
  BlockPool::Loan* loan = run.loan_of_result(index);
  const Buffer& buffer = program.buffers[program.slots[program.outputs[index].slot].buffer];
  const bool is_whole =
      loan != nullptr && buffer.storage == Storage::result && value.type != ElementType::string;
  if (is_whole) return {value, std::exchange(*loan, {}).memory};
  try {
    return Tensor::copy_of(value);
  } catch (...) {
    rethrow_in(fmt::format("output '{}'", program.outputs[index].name));
  }
}

}  // namespace

void choose_destinations(const ProgramRun& run, std::span<const Tensor> feeds,
                         std::span<const TensorView> buffers, std::vector<void*>& destinations) {
  const std::vector<Port>& outputs = run.program.outputs;
  destinations.assign(buffers.size(), nullptr);
  if (!buffers.empty() && buffers.size() != outputs.size())
    fail(ErrorKind::bad_input, "the model has {} outputs, but there are {} buffers", outputs.size(),
         buffers.size());
  for (size_t index = 0; index < buffers.size(); ++index) {
    const TensorView& buffer = buffers[index];
    if (buffer.data == nullptr) continue;
    if (buffer.type == ElementType::string)
      fail(ErrorKind::bad_input, "output '{}' cannot go to a buffer of strings", outputs[index].name);
    if (run.program.slots[outputs[index].slot].type.is_static()) require_fit(run, index, buffer);
    const auto meets = [&](const TensorView& other) {
      return other.data != nullptr && overlap(buffer, other);
    };
    if (std::ranges::any_of(buffers.first(index), meets))
      fail(ErrorKind::bad_input, "the buffer of output '{}' overlaps another output's", outputs[index].name);
    if (std::ranges::none_of(feeds, meets)) destinations[index] = buffer.data;
  }
}

std::vector<Tensor> collect_results(ProgramRun& run, std::span<const TensorView> buffers) {
  const Program& program = run.program;
  const auto has_buffer = [&](size_t index) { return !buffers.empty() && buffers[index].data != nullptr; };
  std::vector<Tensor> results;
  results.reserve(program.outputs.size());
  for (size_t index = 0; index < program.outputs.size(); ++index) {
    if (has_buffer(index)) require_fit(run, index, buffers[index]);
    // A buffer may lie on a feed, so results that show a feed are saved before any buffer is filled.
    const Storage storage = program.buffers[program.slots[program.outputs[index].slot].buffer].storage;
    const bool can_wait = has_buffer(index) && storage != Storage::feed;
    results.push_back(can_wait ? Tensor{run.result(index)} : take_result(run, index));
  }
  for (size_t index = 0; index < results.size(); ++index) {
    if (!has_buffer(index)) continue;
    if (results[index].data != buffers[index].data)
      std::copy_n(results[index].as<std::byte>(), results[index].bytes(), buffers[index].as<std::byte>());
    results[index] = {buffers[index]};
  }
  return results;
}

}  // namespace graphmill
