// ONNX's numbers for element types.
#pragma once

#include <string>

#include "base/element_type.h"

namespace graphmill::onnx {

// Unset for the types that Graphmill lacks.
std::optional<ElementType> find_element_type(int64_t data_type);
// Fails for the types that Graphmill lacks.
ElementType element_type_of(int64_t data_type);
// "float", "string": ONNX's names, in lower case.
std::string data_type_name(int64_t data_type);
int64_t data_type_named(std::string_view name);

}  // namespace graphmill::onnx
