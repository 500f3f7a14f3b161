// What kernels can reach besides their tensors: a session's State, and the Resources of one run.
#pragma once

#include <map>
#include <mutex>
#include <typeinfo>

#include "base/error.h"
#include "base/tensor.h"

namespace graphmill {

// Objects that outlive a run, such as variables, tables and random counters. Each type has its own names.
class State {
 public:
  // Makes the object on first use. It stays at its address.
  template <typename Object>
  Object& named(std::string_view name) {
    std::shared_ptr<void>& object = slot_for(typeid(Object), name);
    if (!object) object = std::make_shared<Object>();
    return *static_cast<Object*>(object.get());
  }

  // Held for the length of a run by any program with effects, so that such runs take turns.
  std::mutex turn;

 private:
  std::shared_ptr<void>& slot_for(const std::type_info& type, std::string_view name);

  std::map<std::string_view, std::map<std::string, std::shared_ptr<void>, std::less<>>> objects_;
};

class Resources {
 public:
  explicit Resources(State& state) : state(state) {}

  // An object for a handle element to point to. It lives until the run has ended.
  template <typename Object>
  Object& keep(Object object) {
    auto kept = std::make_shared<Object>(std::move(object));
    kept_.push_back(kept);
    return *kept;
  }
  StringElement keep_string(std::string text) { return &keep(std::move(text)); }
  void end_run() { kept_.clear(); }

  // Only for ops with effects.
  State& state;

 private:
  std::vector<std::shared_ptr<void>> kept_;
};

// What handles point to. A graph may pass any handle to any op, so the kind is checked on use.
struct HandleTarget {
  virtual ~HandleTarget() = default;
};

// `what` names the kind, as in "a sequence".
template <typename Object>
Object& target_of(const TensorView& handle, std::string_view what) {
  const bool is_one_handle = handle.type == ElementType::handle && handle.size() == 1;
  auto* object = is_one_handle ? dynamic_cast<Object*>(*handle.as<HandleTarget*>()) : nullptr;
  if (object == nullptr) fail(ErrorKind::bad_model, "expected the handle of {}", what);
  return *object;
}

}  // namespace graphmill
