// The input is an ONNX model.
#include "fuzz/models.h"
#include "fuzz/target.h"

namespace graphmill::fuzz {

void read(std::string_view input) {
  exercise(MappedFile{input}, input.size());
}

std::string mutate(const std::string& input, Random& random) {
  return mutate_message(input, random);
}

}  // namespace graphmill::fuzz
