// The input is a .npy or a .npz file.
#include "base/error.h"
#include "fuzz/target.h"
#include "io/npy_format.h"
#include "io/numpy.h"

namespace graphmill::fuzz {

void read(std::string_view input) {
  if (input.starts_with("PK")) {
    put_file("input.npz", input);
    read_npz("input.npz");
    return;
  }
  const Tensor tensor = decode_npy(input);
  GRAPHMILL_ASSERT(identical(decode_npy(encode_npy(tensor)), tensor));
}

// The header's length is kept right.
std::string mutate(const std::string& input, Random& random) {
  constexpr size_t start = 10;
  const size_t end = input.find('\n', start);
  if (input.starts_with("PK") || end == std::string::npos || one_in(3, random)) return mutate_bytes(input);
  const std::string header = mutate_text(input.substr(start, end - start), random);
  std::string file = input;
  file[start - 2] = static_cast<char>(header.size() + 1);
  file[start - 1] = static_cast<char>((header.size() + 1) >> 8);
  return file.replace(start, end - start, header);
}

}  // namespace graphmill::fuzz
