// The input is a GraphDef, a MetaGraph or a SavedModel, binary or text. The folder has variables and assets.
#include "fuzz/models.h"
#include "fuzz/target.h"

namespace graphmill::fuzz {

void read(std::string_view input) {
  put_file("input.pb", input);
  exercise("input.pb", input.size());
}

std::string mutate(const std::string& input, Random& random) {
  const bool is_text = input.substr(0, 64).find(" {") != std::string::npos;
  return is_text ? mutate_text(input, random) : mutate_message(input, random);
}

}  // namespace graphmill::fuzz
