// Finds the paths that a TensorFlow model reads, in all its nodes.
#pragma once

#include "import/model_source.h"
#include "import/request.h"
#include "ops/data/named_paths.h"

namespace graphmill::tensorflow {

NamedPaths named_paths(const ModelSource& source, const ImportRequest& request);

}  // namespace graphmill::tensorflow
