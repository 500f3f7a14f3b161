#include "runtime/block_pool.h"

#include <algorithm>
#include <utility>

namespace graphmill {

BlockPool::Loan BlockPool::borrow(size_t bytes) {
  const auto fitting = std::ranges::lower_bound(spare_, bytes, {}, &Loan::capacity);
  if (fitting != spare_.end()) {
    Loan loan = std::move(*fitting);
    spare_.erase(fitting);
    return loan;
  }
  // Trading a block that is too small for the new one keeps their number at what one run needs.
  if (!spare_.empty()) spare_.pop_back();
  return {allocate_bytes(bytes), bytes};
}

void BlockPool::give_back(Loan& loan) {
  if (!loan.memory) return;
  const auto position = std::ranges::lower_bound(spare_, loan.capacity, {}, &Loan::capacity);
  spare_.insert(position, std::exchange(loan, {}));
}

}  // namespace graphmill
