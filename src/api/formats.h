// Tells the format of a model.
#pragma once

#include "import/model_source.h"

namespace graphmill {

enum class Format { onnx, tensorflow, text, compiled };

// Fails on a file that is known to be no model. The caller adds the file to errors.
Format format_of(const ModelSource& source);

}  // namespace graphmill
