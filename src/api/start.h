// Gives a model's variables and tables their first values, from its checkpoints and init nodes.
#pragma once

#include "import/imported_model.h"
#include "import/model_source.h"
#include "import/request.h"

namespace graphmill {

// A model of any format, before its start. The caller adds the file to errors.
ImportedModel import_model(const ModelSource& source, const ImportRequest& request);

// Returns the graph with its state. In a state that the request brings, the user's checkpoint wins over the
// init nodes, and what comes with the model sets only what is lacking.
Graph start_model(ImportedModel imported, const ModelSource& source, const ImportRequest& request);

}  // namespace graphmill
