// An open file of the system, and what identifies a file there.
#pragma once

#include <sys/stat.h>

#include <string>
#include <string_view>

namespace graphmill {

// "cannot ACTION: " and the cause that errno gives.
[[noreturn]] void fail_with_errno(std::string_view action);

inline bool is_same_file(const struct stat& first, const struct stat& second) {
  return first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

class Descriptor {
 public:
  // Takes over the number, which is negative for no file.
  explicit Descriptor(int number = -1) : number_(number) {}
  // `action` is for the error.
  Descriptor(const std::string& path, int flags, std::string_view action, mode_t mode = 0666);
  Descriptor(Descriptor&& other) noexcept;
  Descriptor& operator=(Descriptor&& other) noexcept;
  ~Descriptor();

  explicit operator bool() const { return number_ >= 0; }
  int number() const { return number_; }
  struct stat status() const;
  void write_all(std::string_view bytes) const;

 private:
  int number_;
};

}  // namespace graphmill
