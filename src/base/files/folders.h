// What a file needs of its folder to outlast a power cut.
#pragma once

#include <string>

namespace graphmill {

// Returns once the renames in the folder are on the disk. Errors give the cause alone.
void sync_folder(const std::string& path);

}  // namespace graphmill
