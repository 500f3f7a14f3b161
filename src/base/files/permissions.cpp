#include "base/files/permissions.h"

#include <linux/limits.h>
#include <sys/xattr.h>
#include <unistd.h>

namespace graphmill {

void inherit_permissions(const Descriptor& file, const std::string& earlier) {
  struct stat status{};
  if (stat(earlier.c_str(), &status) != 0) return;
  const bool keeps_group = fchown(file.number(), status.st_uid, status.st_gid) == 0 ||
                           fchown(file.number(), -1, status.st_gid) == 0;
  constexpr const char* access_list = "system.posix_acl_access";
  std::string list(XATTR_SIZE_MAX, '\0');
  const ssize_t list_bytes = getxattr(earlier.c_str(), access_list, list.data(), list.size());
  // The file may have a list from its folder.
  fremovexattr(file.number(), access_list);
  // With a list, the mode's group bits are only its mask.
  const bool keeps_list =
      list_bytes <= 0 || fsetxattr(file.number(), access_list, list.data(), list_bytes, 0) == 0;
  mode_t mode = status.st_mode & (S_IRWXU | S_IRWXG | S_IRWXO);
  if (!keeps_group || !keeps_list) mode &= ~S_IRWXG | ((mode & S_IRWXO) << 3);
  // A file system without modes refuses this.
  fchmod(file.number(), mode);
}

}  // namespace graphmill
