// Memory for values that are sized while running. Blocks are kept from run to run.
#pragma once

#include "base/tensor.h"

namespace graphmill {

class BlockPool {
 public:
  struct Loan {
    std::shared_ptr<void> memory;
    size_t capacity = 0;

    // Makes room for that many bytes, which may lose the old ones.
    void* reserve(size_t bytes) {
      if (!memory || capacity < bytes) {
        memory.reset();
        *this = {allocate_bytes(bytes), bytes};
      }
      return memory.get();
    }
    void swap(Loan& other) noexcept {
      memory.swap(other.memory);
      std::swap(capacity, other.capacity);
    }
  };

  Loan borrow(size_t bytes);
  // Leaves the loan empty. An empty one is ignored.
  void give_back(Loan& loan);

 private:
  // By rising capacity.
  std::vector<Loan> spare_;
};

}  // namespace graphmill
