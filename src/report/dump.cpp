#include "report/dump.h"

#include <absl/strings/ascii.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>

#include "base/error_context.h"
#include "base/files/files.h"
#include "io/npy_format.h"

namespace graphmill {
namespace {

// Never gives `~` or `@`, which set names and trips apart. A long name keeps its end, which tells the most.
std::string safe_stem(std::string_view name) {
  constexpr size_t longest = 120;
  if (name.starts_with('/')) name.remove_prefix(1);
  std::string stem(name.substr(name.size() - std::min(name.size(), longest)));
  for (char& character : stem) {
    if (!absl::ascii_isalnum(character) && character != '.' && character != '-') character = '_';
  }
  return stem.empty() || stem.front() == '.' || stem.front() == '-' ? fmt::format("_{}", stem) : stem;
}

// Not write_file, whose wait for the disk would make a dump of thousands of small values take minutes.
void write_new_file(const std::string& path, std::string_view bytes) {
  std::FILE* file = std::fopen(path.c_str(), "wbxe");
  if (file == nullptr) fail(ErrorKind::io, "cannot create: {}", std::generic_category().message(errno));
  const bool is_written = std::fwrite(bytes.data(), 1, bytes.size(), file) == bytes.size();
  if (std::fclose(file) == 0 && is_written) return;
  const int cause = errno;
  std::remove(path.c_str());
  fail(ErrorKind::io, "cannot write: {}", std::generic_category().message(cause));
}

}  // namespace

Dump::Dump(std::string folder) : folder_(std::move(folder)) {
  try {
    std::filesystem::create_directories(folder_);
    for (const auto& entry : std::filesystem::directory_iterator(folder_)) {
      const std::string name = absl::AsciiStrToLower(entry.path().filename().string());
      if (name == index_name) {
        fail(ErrorKind::io, "{}: holds an {} already, which a dump does not replace; name another folder",
             folder_, index_name);
      }
      if (name.ends_with(".npy"))
        stems_.emplace(name.substr(0, std::min(name.find('@'), name.size() - 4)), 1);
    }
  } catch (const std::filesystem::filesystem_error& error) {
    fail(ErrorKind::io, "{}: cannot be the folder for the dump: {}", folder_, error.code().message());
  }
}

Look Dump::look_at(const WatchedValue& watched) {
  return [this, &value = values_.emplace_back(Value{watched})](const TensorView& tensor, auto) {
    try {
      save(value, tensor);
    } catch (const Error& error) {
      throw WatchStop(error.what());
    }
  };
}

void Dump::write_index(std::string_view text) const {
  const std::string path = fmt::format("{}/{}", folder_, index_name);
  with_context(path, [&] { write_file(path, text); });
}

void Dump::save(Value& value, const TensorView& tensor) {
  const std::lock_guard lock(mutex_);
  const int64_t trip = value.trips++;
  if (trip >= max_trips) return;
  if (trip == 0) value.stem = claim_stem(value.watched.name);
  std::string name = trip == 0 ? value.stem + ".npy" : fmt::format("{}@{}.npy", value.stem, trip);
  const std::string path = fmt::format("{}/{}", folder_, name);
  with_context(path, [&] { write_new_file(path, encode_npy({tensor})); });
  files_.push_back({&value, std::move(name), trip, tensor.shape});
}

std::string Dump::claim_stem(std::string_view name) {
  const std::string plain = safe_stem(name);
  std::string stem = plain;
  while (!stems_.emplace(absl::AsciiStrToLower(stem), 1).second)
    stem = fmt::format("{}~{}", plain, ++stems_.at(absl::AsciiStrToLower(plain)));
  return stem;
}

}  // namespace graphmill
