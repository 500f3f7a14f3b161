#include "api/formats.h"

#include <absl/strings/ascii.h>

#include <filesystem>

#include "api/compiled.h"
#include "api/foreign_files.h"
#include "base/files/file_marks.h"
#include "base/wording.h"

namespace graphmill {
namespace {

// A GraphDef starts with a node, which is field 1 as a message. In an ONNX model that field is a number.
Format format_in(std::string_view bytes) {
  refuse_lfs_pointer(bytes);
  bytes = without_byte_order_mark(bytes);
  constexpr std::string_view blanks = " \t\r\n";
  size_t start = bytes.find_first_not_of(blanks);
  while (start < bytes.size() && bytes[start] == '#')
    start = bytes.find_first_not_of(blanks, bytes.find('\n', start));
  if (start < bytes.size() && bytes.substr(start).starts_with("gmir ")) return Format::text;
  return bytes.starts_with('\x0a') ? Format::tensorflow : Format::onnx;
}

// Both start with a version. A SavedModel's is 1, and ONNX's has been at least 3 since its first release.
bool has_onnx_version(std::string_view bytes) {
  return bytes.size() > 1 && bytes[0] == '\x08' && static_cast<unsigned char>(bytes[1]) >= 3;
}

}  // namespace

Format format_of(const ModelSource& source) {
  if (is_compiled(source)) return Format::compiled;
  const std::string& path = source.path;
  const std::string extension = absl::AsciiStrToLower(std::filesystem::path(path).extension().string());
  std::error_code unreadable;
  if (std::filesystem::is_directory(path, unreadable)) return Format::tensorflow;
  if (extension == ".index" || extension == ".ckpt" || extension.starts_with(".data-")) {
    fail(ErrorKind::bad_input,
         "is a checkpoint, which holds no graph; give the .meta or .pb file, and this with {}",
         option("checkpoint"));
  }
  const MappedFile file = source.open();
  refuse_foreign_file(file.bytes);
  if (extension == ".pb") return has_onnx_version(file.bytes) ? Format::onnx : Format::tensorflow;
  if (extension == ".pbtxt" || extension == ".meta") return Format::tensorflow;
  return extension == ".gmir" ? Format::text : format_in(file.bytes);
}

}  // namespace graphmill
