// Names the file or node that an error arose in.
#pragma once

#include "base/error.h"

namespace graphmill {

// Calls `action`, and puts "context: " before the message of an Error that leaves it.
template <typename Action>
auto with_context(std::string_view context, const Action& action) {
  try {
    return action();
  } catch (Error& error) {
    error.add_context(context);
    throw;
  }
}

}  // namespace graphmill
