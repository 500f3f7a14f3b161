// For kernels that make strings, sequences and the like.
#pragma once

#include "ir/kernel_context.h"
#include "ir/object_heap.h"

namespace graphmill {

inline ObjectHeap& heap_of(const KernelContext& context) {
  return context.resources->heap();
}

inline StringElement new_string(const KernelContext& context, std::string text) {
  return heap_of(context).keep_string(std::move(text));
}

inline StringElement copy_string(const KernelContext& context, std::string_view text) {
  return heap_of(context).copy_string(text);
}

}  // namespace graphmill
