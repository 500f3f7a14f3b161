// Finds what is wrong with the name of an output before there is work to lose.
#pragma once

#include "cli/verb.h"

namespace graphmill {

// Refuses to write over the model or the training data. `opt` and `compile` may rewrite a file of their own
// kind.
void protect_inputs(const Verb& verb, const Options& options);

// Leaves an existing file as it is.
void require_writable(const std::string& path);

}  // namespace graphmill
