// Reads TFRecord files. A record is a length of 8 bytes and the data, each followed by its checksum.
#pragma once

#include <optional>

#include "io/file_stream.h"

namespace graphmill {

// Nothing only where the file ends between records. Damage is an error that names the record's offset.
std::optional<std::string> read_tfrecord(FileStream& file);

}  // namespace graphmill
