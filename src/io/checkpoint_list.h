// The file named `checkpoint`, in which TensorFlow lists a folder's checkpoints and looks for the latest.
#pragma once

#include <optional>
#include <string>

namespace graphmill {

std::string checkpoint_list_path(const std::string& prefix);

// The file's text with the prefix as the latest, and all its other entries. Unset if it is to stay as it is:
// where it says that already, or is something else than such a list.
std::optional<std::string> checkpoint_list_with(const std::string& prefix);

}  // namespace graphmill
