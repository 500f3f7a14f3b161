#include "fuzz/models.h"

#include <cerrno>
#include <chrono>
#include <cstring>

#include "api/model.h"
#include "cli/made_up_feeds.h"
#include "fuzz/target.h"
#include "runtime/executor.h"

// Tensors get their memory here. Refusing large ones keeps folding and running quick, and leaves any other
// large allocation to count as a finding. NOLINTBEGIN(readability-identifier-naming)
extern "C" int __real_posix_memalign(void** memory, size_t alignment, size_t bytes);
extern "C" int __wrap_posix_memalign(void** memory, size_t alignment, size_t bytes) {
  constexpr size_t max_bytes = size_t{1} << 20;
  return bytes > max_bytes ? ENOMEM : __real_posix_memalign(memory, alignment, bytes);
}
// NOLINTEND(readability-identifier-naming)

namespace graphmill::fuzz {

void exercise(const ModelSource& source, size_t input_bytes) {
  // The size stands in for a choice of flags, so that inputs stay ordinary files.
  if (input_bytes % 8 == 0) allow_refusal([&] { summarise_model(source, {}); });
  const CompiledModel model = load_model(source, {}, {.reference = input_bytes % 4 == 1, .verify = true});
  const Program& program = model.program;
  Bindings bindings;
  NamedTensors unshaped;
  for (const Port& input : program.inputs) {
    const TensorType& type = program.slots[input.slot].type;
    const Shape shape(type.shape ? type.rank() : input_bytes % 5, static_cast<int64_t>(input_bytes % 3) + 1);
    bind_symbols(type, shape, bindings);
    if (type.shape) continue;
    const Tensor& zeros =
        unshaped.emplace_back(input.name, Tensor::uninitialised(type.element, shape)).second;
    std::memset(zeros.data, 0, zeros.bytes());
  }
  NamedTensors named = make_up_feeds(program, unshaped, bindings);
  named.insert(named.end(), unshaped.begin(), unshaped.end());
  const std::vector<Tensor> feeds = arrange_feeds(program, named);
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(50);
  Executor(program, 1).run(*model.state, feeds, {.is_cancelled = [&] {
    return std::chrono::steady_clock::now() > deadline;
  }});
}

}  // namespace graphmill::fuzz
