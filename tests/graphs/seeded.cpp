#include "graphs/seeded.h"

#include <random>

#include "ir/text.h"
#include "ops/op_set.h"

namespace graphmill {

Tensor seeded_tensor(ElementType type, const Shape& shape, size_t seed) {
  std::mt19937 random(seed);
  std::vector<double> values(element_count(shape));
  for (double& value : values)
    value = is_float(type) ? (static_cast<double>(random() % 4096) / 2048) - 1 : random() % 2;
  return Tensor::from_doubles(type, shape, values);
}

std::string with_seeded_tensors(std::string text) {
  const std::string marker = "{random}";
  for (size_t end = text.find(marker); end != std::string::npos; end = text.find(marker, end)) {
    const size_t begin = text.find_last_of("= \n", text.rfind('[', end)) + 1;
    const Graph holder =
        parse_graph("gmir 1\n%x = Input() {type=" + text.substr(begin, end - begin) + "}", all_ops());
    const TensorType& type = holder.inputs().front()->output().type();
    text.replace(begin, end + marker.size() - begin,
                 print_tensor(seeded_tensor(type.element, *type.constant_shape(), end)));
  }
  return text;
}

}  // namespace graphmill
