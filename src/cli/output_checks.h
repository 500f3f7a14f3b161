// Finds what is wrong with the name of an output before there is work to lose.
#pragma once

#include "base/files/output_guard.h"
#include "cli/verb.h"

namespace graphmill {

// While the result lives, no output can be a file that the command reads. Fails if one is a file of the
// checkpoint that the command saves. Only `compile` may renew a compiled model in place, where that loses
// nothing.
OutputGuard guard_inputs(const Verb& verb, const Options& options);

// Leaves an existing file as it is.
void require_writable(const std::string& path);

}  // namespace graphmill
