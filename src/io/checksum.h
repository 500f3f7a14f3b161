// The checksum in TensorFlow's files.
#pragma once

#include <cstdint>
#include <string_view>

namespace graphmill {

// A CRC-32C over all the bytes added.
class Checksum {
 public:
  void add(std::string_view bytes);
  // Scrambled as the files store it.
  std::uint32_t masked() const;

 private:
  std::uint32_t state_ = ~std::uint32_t{0};
};

}  // namespace graphmill
