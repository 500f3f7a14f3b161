#include "ir/resources.h"

#include <atomic>

#include "ir/object_heap.h"

namespace graphmill {
namespace {

std::atomic<std::uint64_t> states_made = 0;

}  // namespace

State::State() : id(++states_made) {}

void* State::find_or_make(const std::type_info& type, std::string_view name,
                          std::shared_ptr<void> (*make)()) {
  const std::lock_guard lock(directory_mutex_);
  Objects& objects = objects_[type.name()];
  const auto found = objects.find(name);
  return (found != objects.end() ? found : objects.emplace(name, make()).first)->second.get();
}

State::Objects State::objects_of(const std::type_info& type) {
  const std::lock_guard lock(directory_mutex_);
  return objects_[type.name()];
}

Resources::Resources(State& state) : state(state), heap_(std::make_unique<ObjectHeap>()) {}

Resources::~Resources() = default;

}  // namespace graphmill
