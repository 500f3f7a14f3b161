// Reads `.gmir` files as models, cut to a request's feeds and fetches. The caller adds the file to errors.
#pragma once

#include "import/model_source.h"
#include "import/request.h"
#include "ir/graph.h"

namespace graphmill {

Graph import_text(const ModelSource& source, const ImportRequest& request);
ModelSummary summarise_text(const ModelSource& source, const ImportRequest& request);

// The same for a graph from elsewhere, whose values have their names.
void cut_graph(Graph& graph, const ImportRequest& request);
ModelSummary summarise_graph(const Graph& graph);

}  // namespace graphmill
