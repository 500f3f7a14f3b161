// From the names that the user gives, which may be a signature's keys, to the graph's own.
#pragma once

#include "import/tensorflow/model_file.h"

namespace graphmill::tensorflow {

struct ResolvedRequest {
  Selection selection;
  // Has one spelling for each input, the same as the selection's.
  ImportRequest request;
};

// With `may_lack_signature`, a model with several signatures and no default is taken as having none.
ResolvedRequest resolve_names(const ModelFile& model, const ImportRequest& request, bool may_lack_signature);

}  // namespace graphmill::tensorflow
