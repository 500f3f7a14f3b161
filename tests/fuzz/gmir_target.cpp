// The input is a graph in the text form.
#include "fuzz/models.h"
#include "fuzz/target.h"

namespace graphmill::fuzz {

void read(std::string_view input) {
  exercise(MappedFile{input}, input.size());
}

std::string mutate(const std::string& input, Random& random) {
  return mutate_text(input, random);
}

}  // namespace graphmill::fuzz
