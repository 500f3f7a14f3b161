// Strings and sequences that a kernel makes live until the run ends, and count against its memory limit.
#pragma once

#include "base/run_budget.h"
#include "ir/kernel_context.h"

namespace graphmill {

// What the allocator and the list of kept objects add to each.
constexpr size_t bytes_to_keep = 64;

inline StringElement keep_text(const KernelContext& context, std::string text) {
  charge_until_run_ends(bytes_to_keep + sizeof(std::string) + text.size());
  return context.resources->keep_string(std::move(text));
}

template <typename Object>
Object& keep_object(const KernelContext& context, Object object) {
  charge_until_run_ends(bytes_to_keep + sizeof(Object));
  return context.resources->keep(std::move(object));
}

}  // namespace graphmill
