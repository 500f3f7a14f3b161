// The highest scores of a classifier's outputs, with their labels.
#pragma once

#include "base/tensor.h"

namespace graphmill {

// One label a line. Errors name the file.
std::vector<std::string> read_labels(const std::string& path);

// For each output of floats whose last axis has as many classes as there are labels, or any number without
// labels: NAME/class, NAME/score and, with labels, NAME/label, each with the best `count` along that axis.
NamedTensors top_classes(const NamedTensors& outputs, int64_t count, const std::vector<std::string>& labels);
// The same as a table for each row of each output.
std::string describe_top_classes(const NamedTensors& outputs, int64_t count,
                                 const std::vector<std::string>& labels);

}  // namespace graphmill
