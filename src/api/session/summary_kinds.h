// The names under which the interfaces show the kinds of summary.
#pragma once

#include <array>

#include "ir/summary.h"

namespace graphmill {

inline const char* name_of(SummaryKind kind) {
  constexpr std::array names = {"none", "scalar", "histogram", "image", "text"};
  return names.at(static_cast<size_t>(kind));
}

}  // namespace graphmill
