// Makes the checksums of TensorFlow's files right.
#pragma once

#include <string>

#include "io/checksum.h"

namespace graphmill::fuzz {

template <typename Number>
std::string bytes_of(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

// What follows the bytes in a file.
inline std::string seal_of(std::string_view bytes, Checksum checksum = {}) {
  checksum.add(bytes);
  return bytes_of(checksum.masked());
}

}  // namespace graphmill::fuzz
