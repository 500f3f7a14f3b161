// What the targets for models do with one.
#pragma once

#include "import/model_source.h"

namespace graphmill::fuzz {

// Inspects it, compiles it with the verifier, and runs it briefly on made-up feeds.
void exercise(const ModelSource& source, size_t input_bytes);

}  // namespace graphmill::fuzz
