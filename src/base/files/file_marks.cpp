#include "base/files/file_marks.h"

#include "base/error.h"

namespace graphmill {

std::string_view without_byte_order_mark(std::string_view text) {
  constexpr std::string_view mark = "\xEF\xBB\xBF";
  return text.substr(text.starts_with(mark) ? mark.size() : 0);
}

void refuse_lfs_pointer(std::string_view bytes) {
  if (bytes.starts_with("version https://git-lfs"))
    fail(ErrorKind::io, "is a Git LFS pointer, not the file itself; fetch that with `git lfs pull`");
}

}  // namespace graphmill
