// Stops a run at the first NaN, and at the first infinity that is made from finite values.
#pragma once

#include <map>
#include <mutex>

#include "report/watch.h"

namespace graphmill {

// Its looks throw WatchStop. It must outlive them.
class FiniteCheck {
 public:
  // `warn` is told of each feed that holds an infinity, once.
  explicit FiniteCheck(std::function<void(const std::string&)> warn) : warn_(std::move(warn)) {}

  Look look_at(const WatchedValue& watched);

 private:
  // A variable may hold infinities only if it had one when it was first seen.
  void check_variable(const std::string& name, const TensorView& value);

  std::function<void(const std::string&)> warn_;
  std::mutex mutex_;
  std::map<std::string, bool> starts_infinite_;
};

}  // namespace graphmill
