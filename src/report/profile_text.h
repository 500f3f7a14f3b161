// A profile as tables.
#pragma once

#include "report/profile.h"

namespace graphmill {

// The first of the user's nodes that the step came from, or else its op.
std::string_view name_of(const Step& step);
// The costliest steps, and then the sums by kernel family.
std::string describe_profile(const Profile& profile);

}  // namespace graphmill
