// Names the files that people take for a model, since a reader would only call them damaged.
#pragma once

#include <string_view>

namespace graphmill {

void refuse_foreign_file(std::string_view bytes);

}  // namespace graphmill
