#include "plan/sharing_packer.h"

#include "base/pages.h"

namespace graphmill {

std::shared_ptr<void> SharingPacker::pack(size_t bytes, absl::FunctionRef<void(void* memory)> fill) {
  // Padding is compared too.
  const std::shared_ptr<void> memory = allocate_zeros(bytes);
  fill(memory.get());
  return blocks_.try_emplace({static_cast<const char*>(memory.get()), bytes}, memory).first->second;
}

}  // namespace graphmill
