#include "base/pacer.h"

#include "base/run_budget.h"

namespace graphmill {

void Pacer::check() {
  check_run_time();
}

}  // namespace graphmill
