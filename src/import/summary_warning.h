// What every importer says of the summaries that cannot run beside a step.
#pragma once

#include "import/request.h"

namespace graphmill {

// Each text is a summary's name and the reason.
inline void warn_of_summaries(const ImportRequest& request, const std::vector<std::string>& left_out) {
  if (left_out.empty() || !request.warn) return;
  std::string list;
  for (const std::string& text : left_out) list += (list.empty() ? "" : "; ") + text;
  request.warn("some summaries are left out: " + list);
}

}  // namespace graphmill
