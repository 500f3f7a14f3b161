// For kernels that make strings, sequences and the like.
#pragma once

#include "ir/kept_objects.h"
#include "ir/kernel_context.h"

namespace graphmill {

inline KeptObjects& kept_by(const KernelContext& context) {
  return context.resources->kept();
}

inline StringElement keep_text(const KernelContext& context, std::string text) {
  return kept_by(context).keep_string(std::move(text));
}

}  // namespace graphmill
