#include "io/tfrecord_reader.h"

#include <cstring>

#include "base/error.h"
#include "io/checksum.h"

namespace graphmill {

std::optional<std::string> read_tfrecord(FileStream& file) {
  const std::int64_t offset = file.offset();
  const auto require_whole = [&](const std::string& bytes, std::uint64_t size, std::string_view what) {
    std::uint32_t stored = 0;
    const std::string trailer = file.read(sizeof stored);
    if (bytes.size() < size || trailer.size() < sizeof stored)
      fail(ErrorKind::io, "the record at offset {} is cut off in its {}", offset, what);
    std::memcpy(&stored, trailer.data(), sizeof stored);
    Checksum checksum;
    checksum.add(bytes);
    if (checksum.masked() != stored)
      fail(ErrorKind::io, "the record at offset {} is damaged: its {} has a wrong checksum", offset, what);
  };
  std::uint64_t length = 0;
  const std::string header = file.read(sizeof length);
  if (header.empty()) return std::nullopt;
  require_whole(header, sizeof length, "length");
  std::memcpy(&length, header.data(), sizeof length);
  std::string record = file.read(length);
  require_whole(record, length, "data");
  return record;
}

}  // namespace graphmill
