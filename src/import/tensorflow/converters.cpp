#include "import/tensorflow/converters.h"

namespace graphmill::tensorflow {

// Each is defined in the file of its name in converters/.

const ConverterTable& all_converters() {
  static const ConverterTable converters = [] {
    ConverterTable table;
    return table;
  }();
  return converters;
}

}  // namespace graphmill::tensorflow
