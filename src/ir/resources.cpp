#include "ir/resources.h"

namespace graphmill {

std::shared_ptr<void>& State::slot_for(const std::type_info& type, std::string_view name) {
  auto& objects = objects_[type.name()];
  const auto found = objects.find(name);
  return found != objects.end() ? found->second : objects[std::string(name)];
}

}  // namespace graphmill
