// Heeds time limits and cancellation in a loop whose trips are too short for a check each.
#pragma once

#include <cstdint>

namespace graphmill {

class Pacer {
 public:
  // `work` is about how many elements the trip handles. Fails as check_run_time does.
  void count(std::int64_t work = 1) {
    left_ -= work;
    if (left_ < 0) [[unlikely]] {
      left_ = interval;
      check();
    }
  }

 private:
  static constexpr std::int64_t interval = 1 << 15;

  static void check();

  std::int64_t left_ = interval;
};

}  // namespace graphmill
