#include "io/checksum.h"

#include <isa-l/crc.h>

#include <bit>

namespace graphmill {

void Checksum::add(std::string_view bytes) {
  // ISA-L counts in an int.
  constexpr size_t max_at_once = size_t{1} << 30;
  for (size_t start = 0; start < bytes.size(); start += max_at_once) {
    const std::string_view part = bytes.substr(start, max_at_once);
    state_ = crc32_iscsi(reinterpret_cast<unsigned char*>(const_cast<char*>(part.data())),
                         static_cast<int>(part.size()), state_);
  }
}

std::uint32_t Checksum::masked() const {
  return std::rotr(~state_, 15) + 0xA282EAD8;
}

}  // namespace graphmill
