// For tests of error messages.
#pragma once

#include "base/error.h"

namespace graphmill {

template <typename Action>
std::string error_of(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace graphmill
