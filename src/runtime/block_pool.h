// Memory for values that are sized while running. Blocks are kept from run to run.
#pragma once

#include "base/tensor.h"

namespace graphmill {

class BlockPool {
 public:
  struct Loan {
    std::shared_ptr<void> memory;
    size_t capacity = 0;
  };

  Loan borrow(size_t bytes);
  // Leaves the loan empty. An empty one is ignored.
  void give_back(Loan& loan);

 private:
  // By rising capacity.
  std::vector<Loan> spare_;
};

}  // namespace graphmill
