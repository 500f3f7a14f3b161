// The ops with which input pipelines find, read and decode files.
#pragma once

#include "ir/op.h"

namespace graphmill {

// State::named<FilesRead>(""): a sum of checksums of what MatchingFiles and ReadFile have found. It shows
// whether a pipeline that reads its data again gets the same.
struct FilesRead {
  std::uint64_t sum = 0;
};

// What stays of a path when its folder is moved.
inline std::string_view without_folder(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
}

struct DecodeImageAttributes {
  // 0 for the image's own.
  int64_t channels = 0;
  // The rest is for JPEG.
  int64_t ratio = 1;
  bool has_fast_transform = false;
  bool has_fancy_upscaling = true;
  void visit(AttributeVisitor& visitor) {
    visitor.field("channels", channels);
    visitor.field("ratio", ratio);
    visitor.field("fast_transform", has_fast_transform);
    visitor.field("fancy_upscaling", has_fancy_upscaling);
  }
};

struct CsvAttributes {
  std::string delimiter = ",";
  bool has_quotes = true;
  // A field with this text counts as empty.
  std::string missing;
  // Empty for all.
  Shape columns;
  void visit(AttributeVisitor& visitor) {
    visitor.field("delimiter", delimiter);
    visitor.field("quotes", has_quotes);
    visitor.field("missing", missing);
    visitor.field("columns", columns);
  }
};

namespace ops {
extern const Op matching_files;
extern const Op read_file;
extern const Op decode_image;
extern const Op decode_csv;
}  // namespace ops

void register_decoding_ops(OpList& list);

}  // namespace graphmill
