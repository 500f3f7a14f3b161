// Who may read a file, kept when another file replaces it.
#pragma once

#include <string>

#include "base/files/descriptor.h"

namespace graphmill {

// Gives the file the owner, group, mode and access list of the one at `earlier`, if there is one. Where this
// user may not set the group, the file's own group gets no more than everybody has.
void inherit_permissions(const Descriptor& file, const std::string& earlier);

}  // namespace graphmill
