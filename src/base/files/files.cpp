#include "base/files/files.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

#include "base/files/draft_file.h"
#include "base/files/folders.h"
#include "base/files/input_file.h"

namespace graphmill {

MappedFile map_file(const std::string& path) {
  return InputFile(path).map();
}

void write_file(const std::string& path, std::string_view bytes) {
  DraftFile file(path);
  file.write(bytes);
  file.publish();
}

void sync_folder(const std::string& path) {
  // Some file systems cannot, and say so with EINVAL.
  if (fsync(Descriptor(path, O_RDONLY | O_DIRECTORY, "open its folder").number()) != 0 && errno != EINVAL)
    fail_with_errno("write");
}

}  // namespace graphmill
