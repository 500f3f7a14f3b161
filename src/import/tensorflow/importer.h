// Imports a TensorFlow GraphDef, MetaGraph or SavedModel.
#pragma once

#include "import/imported_model.h"
#include "import/model_source.h"
#include "import/request.h"

namespace graphmill {

// The graphs have no state yet.
ImportedModel import_tensorflow(const ModelSource& source, const ImportRequest& request);
ModelSummary summarise_tensorflow(const ModelSource& source, const ImportRequest& request);

}  // namespace graphmill
