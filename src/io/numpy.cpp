#include "io/numpy.h"

#include <zip.h>

#include <deque>
#include <map>

#include "base/error_context.h"
#include "base/files.h"
#include "io/npy_format.h"

namespace graphmill {
namespace {

constexpr std::string_view member_suffix = ".npy";
constexpr std::string_view zip_magic = "PK";
constexpr size_t most_growth_bytes = size_t{4} << 30;

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;
using Source = std::unique_ptr<zip_source_t, decltype(&zip_source_free)>;
using Member = std::unique_ptr<zip_file_t, decltype(&zip_fclose)>;

// The bytes are not copied, and must outlive the source.
Source source_of(std::string_view bytes) {
  Source source(zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr), zip_source_free);
  if (!source) throw std::bad_alloc();
  return source;
}

// Null where the source holds no archive.
Archive open_archive(const Source& source, int flags) {
  Archive archive(zip_open_from_source(source.get(), flags, nullptr), zip_discard);
  // The archive takes over one reference.
  if (archive) zip_source_keep(source.get());
  return archive;
}

[[noreturn]] void fail_in_libzip(std::string_view action, zip_error_t* error) {
  fail(ErrorKind::io, "cannot {}: {}", action, zip_error_strerror(error));
}

zip_stat_t describe_member(zip_t* archive, zip_uint64_t index) {
  zip_stat_t member;
  if (zip_stat_index(archive, index, ZIP_FL_ENC_RAW, &member) != 0)
    fail_in_libzip("unpack", zip_get_error(archive));
  return member;
}

std::vector<zip_stat_t> list_members(zip_t* archive, size_t archive_bytes) {
  std::vector<zip_stat_t> members;
  size_t room = archive_bytes + most_growth_bytes;
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive, 0); ++index) {
    const size_t size = members.emplace_back(describe_member(archive, index)).size;
    if (size > room) {
      fail(ErrorKind::limit,
           "unpacking would add more than the limit of {} GiB; save such arrays with numpy.savez, "
           "uncompressed",
           most_growth_bytes >> 30);
    }
    room -= size;
  }
  return members;
}

Tensor read_member(zip_t* archive, const zip_stat_t& stated) {
  const Member member(zip_fopen_index(archive, stated.index, 0), zip_fclose);
  if (!member) fail_in_libzip("unpack", zip_get_error(archive));
  // Asking for one byte more finds a member that is longer than stated, and has libzip check the CRC.
  const size_t room = stated.size + 1;
  const std::shared_ptr<void> memory = allocate_bytes(room);
  char* const bytes = static_cast<char*>(memory.get());
  size_t filled = 0;
  for (zip_int64_t count = 1; count > 0 && filled < room; filled += count) {
    count = zip_fread(member.get(), bytes + filled, room - filled);
    if (count < 0) fail_in_libzip("unpack", zip_file_get_error(member.get()));
  }
  if (filled != stated.size)
    fail(ErrorKind::bad_input, "is damaged: it does not unpack to the stated {} bytes", stated.size);
  return decode_npy({bytes, filled});
}

NamedTensors decode_npz(std::string_view bytes) {
  if (!bytes.starts_with(zip_magic))
    fail(ErrorKind::bad_input, "not a .npz file, as numpy.savez writes them");
  const Archive archive = open_archive(source_of(bytes), ZIP_RDONLY);
  if (!archive) fail(ErrorKind::bad_input, "the archive is cut off or damaged");
  NamedTensors tensors;
  for (const zip_stat_t& member : list_members(archive.get(), bytes.size())) {
    std::string_view name = member.name;
    if (name.ends_with(member_suffix)) name.remove_suffix(member_suffix.size());
    with_context(fmt::format("array '{}'", name),
                 [&] { tensors.emplace_back(name, read_member(archive.get(), member)); });
  }
  return tensors;
}

void add_member(zip_t* archive, const std::string& name, std::string_view bytes) {
  if (name.find('\0') != std::string::npos) {
    fail(ErrorKind::unsupported, "a name in a .npz file cannot hold a zero byte");
  }
  const Source source = source_of(bytes);
  const zip_int64_t index =
      zip_file_add(archive, (name + std::string(member_suffix)).c_str(), source.get(), 0);
  if (index >= 0) zip_source_keep(source.get());
  if (index < 0 || zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) != 0) {
    fail_in_libzip("pack", zip_get_error(archive));
  }
}

std::string contents_of(zip_source_t* source) {
  zip_stat_t status;
  if (zip_source_stat(source, &status) != 0 || zip_source_open(source) != 0) {
    fail_in_libzip("pack", zip_source_error(source));
  }
  std::string bytes(status.size, '\0');
  if (zip_source_read(source, bytes.data(), bytes.size()) != std::ssize(bytes)) {
    fail_in_libzip("pack", zip_source_error(source));
  }
  return bytes;
}

std::string encode_npz(const NamedTensors& tensors) {
  if (tensors.empty()) fail(ErrorKind::bad_input, "there are no arrays to save");
  // libzip reads the members only when the archive is closed.
  std::deque<std::string> members;
  const Source packed = source_of({});
  Archive archive = open_archive(packed, ZIP_TRUNCATE);
  if (!archive) throw std::bad_alloc();
  std::map<std::string_view, const Tensor*> saved;
  for (const auto& [name, tensor] : tensors) {
    const auto [earlier, is_new] = saved.emplace(name, &tensor);
    if (is_new) {
      add_member(archive.get(), name, members.emplace_back(encode_npy(tensor)));
    } else if (!identical(*earlier->second, tensor)) {
      fail(ErrorKind::bad_input, "two different arrays are named '{}'", name);
    }
  }
  // Closing frees the archive, unless it fails.
  zip_t* const closing = archive.release();
  if (zip_close(closing) != 0) {
    archive.reset(closing);
    fail_in_libzip("pack", zip_get_error(closing));
  }
  members.clear();
  return contents_of(packed.get());
}

}  // namespace

Tensor read_npy(const std::string& path) {
  return with_context(path, [&] {
    const MappedFile file = map_file(path);
    if (file.bytes.starts_with(zip_magic)) {
      fail(ErrorKind::bad_input, "expected one array in a .npy file, found an archive such as a .npz file");
    }
    return decode_npy(file.bytes);
  });
}

NamedTensors read_npz(const std::string& path) {
  return with_context(path, [&] { return decode_npz(map_file(path).bytes); });
}

void write_npz(const std::string& path, const NamedTensors& tensors) {
  with_context(path, [&] { write_file(path, encode_npz(tensors)); });
}

}  // namespace graphmill
