// The report page: one HTML file that needs nothing else. Its scripts and styles are in page/.
#pragma once

#include "report/explanation.h"
#include "report/page_history.h"

namespace graphmill {

struct PageContents {
  std::string title;
  const PipelineOptions& options;
  // Of the compilation that gave the program.
  const History& history;
  const Program& program;
  const Explanation& explanation;
  // The explanation in its JSON form.
  const std::string& explanation_json;
};

std::string report_page(const PageContents& contents);

}  // namespace graphmill
