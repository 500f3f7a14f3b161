// What the functions of the C interface share: statuses from exceptions, and the objects behind its handles.
#pragma once

#include <absl/functional/function_ref.h>

#include "api/graph_builder.h"
#include "api/settings.h"
#include "graphmill/c_api.h"

// NOLINTBEGIN(readability-identifier-naming): the C interface declares these.
struct graphmill_options {
  graphmill::Settings settings;
};

struct graphmill_graph {
  graphmill::GraphBuilder builder;
};
// NOLINTEND(readability-identifier-naming)

namespace graphmill::c_api {

// Lets no exception out, and keeps the message for graphmill_last_error.
graphmill_status guarded(absl::FunctionRef<void()> action) noexcept;

template <typename Object>
Object& required(Object* pointer, std::string_view name) {
  if (pointer == nullptr) fail(ErrorKind::bad_input, "the argument '{}' is NULL", name);
  return *pointer;
}

inline std::string required_text(const char* text, std::string_view name) {
  return &required(text, name);
}

template <typename Item>
std::span<const Item> required_items(const Item* items, size_t count, std::string_view name) {
  return {count > 0 ? &required(items, name) : nullptr, count};
}

inline Settings settings_of(const graphmill_options* options) {
  return options != nullptr ? options->settings : Settings();
}

// Calls `release`, if there is one, when the last copy goes.
std::shared_ptr<void> own_user_data(void* user, void (*release)(void*));

}  // namespace graphmill::c_api
