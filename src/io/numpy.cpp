#include "io/numpy.h"

#include <zip.h>

#include <array>
#include <deque>
#include <map>

#include "base/error_context.h"
#include "base/files/input_file.h"
#include "io/npy_format.h"
#include "io/zip_draft.h"

namespace graphmill {
namespace {

constexpr std::string_view member_suffix = ".npy";
constexpr std::string_view zip_magic = "PK";
constexpr size_t max_growth_bytes = size_t{4} << 30;

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;
using Source = std::unique_ptr<zip_source_t, decltype(&zip_source_free)>;
using Member = std::unique_ptr<zip_file_t, decltype(&zip_fclose)>;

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
  size_t room = archive_bytes + max_growth_bytes;
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive, 0); ++index) {
    const size_t size = members.emplace_back(describe_member(archive, index)).size;
    if (size > room) {
      fail(ErrorKind::limit,
           "unpacking would add more than the limit of {} GiB; save such arrays with numpy.savez, "
           "uncompressed",
           max_growth_bytes >> 30);
    }
    room -= size;
  }
  return members;
}

Tensor read_member(zip_t* archive, const zip_stat_t& stated) {
  const Member member(zip_fopen_index(archive, stated.index, 0), zip_fclose);
  if (!member) fail_in_libzip("unpack", zip_get_error(archive));
  size_t left = stated.size;
  const auto read_some = [&](std::span<char> target) {
    const zip_int64_t count = zip_fread(member.get(), target.data(), target.size());
    if (count < 0) fail_in_libzip("unpack", zip_file_get_error(member.get()));
    if ((count == 0) != (left == 0) || count > left)
      fail(ErrorKind::bad_input, "is damaged: it does not unpack to the stated {} bytes", stated.size);
    left -= count;
    return count;
  };
  // Reading to the end finds a member that is longer than stated, and has libzip check the CRC.
  const auto skip_rest = [&] {
    for (std::array<char, 4096> rest{}; read_some(rest) > 0;) continue;
  };
  Tensor tensor;
  try {
    tensor = decode_npy(stated.size, [&](std::span<char> target) {
      while (!target.empty()) target = target.subspan(read_some(target));
    });
  } catch (const Error& error) {
    // Damage explains a bad array better than the array does.
    if (error.kind() == ErrorKind::bad_input) skip_rest();
    throw;
  }
  skip_rest();
  return tensor;
}

bool is_archive(const InputFile& file) {
  return file.copy(0, std::min(file.size(), zip_magic.size())).bytes == zip_magic;
}

NamedTensors read_archive(const std::string& path) {
  const InputFile file(path);
  if (!is_archive(file)) fail(ErrorKind::bad_input, "not a .npz file, as numpy.savez writes them");
  const Archive archive(zip_open(path.c_str(), ZIP_RDONLY, nullptr), zip_discard);
  if (!archive) fail(ErrorKind::bad_input, "the archive is cut off or damaged");
  NamedTensors tensors;
  for (const zip_stat_t& member : list_members(archive.get(), file.size())) {
    std::string_view name = member.name;
    if (name.ends_with(member_suffix)) name.remove_suffix(member_suffix.size());
    with_context(fmt::format("array '{}'", name),
                 [&] { tensors.emplace_back(name, read_member(archive.get(), member)); });
  }
  return tensors;
}

void add_member(zip_t* archive, const std::string& name, EncodedArray& array) {
  if (name.find('\0') != std::string::npos) {
    fail(ErrorKind::unsupported, "a name in a .npz file cannot hold a zero byte");
  }
  const std::array<zip_buffer_fragment_t, 2> parts = {
      {{reinterpret_cast<zip_uint8_t*>(array.header.data()), array.header.size()},
       {array.elements.as<zip_uint8_t>(), array.elements.bytes()}}};
  const Source source(zip_source_buffer_fragment_create(parts.data(), parts.size(), 0, nullptr),
                      zip_source_free);
  if (!source) throw std::bad_alloc();
  const zip_int64_t index =
      zip_file_add(archive, (name + std::string(member_suffix)).c_str(), source.get(), 0);
  if (index >= 0) zip_source_keep(source.get());
  if (index < 0 || zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) != 0) {
    fail_in_libzip("pack", zip_get_error(archive));
  }
}

void write_archive(const std::string& path, const NamedTensors& tensors) {
  if (tensors.empty()) fail(ErrorKind::bad_input, "there are no arrays to save");
  // libzip reads the members only when the archive is closed.
  std::deque<EncodedArray> members;
  ZipDraft draft(path);
  std::map<std::string_view, const Tensor*> saved;
  for (const auto& [name, tensor] : tensors) {
    const auto [earlier, is_new] = saved.emplace(name, &tensor);
    if (is_new) {
      add_member(draft.archive(), name, members.emplace_back(encode_npy_parts(tensor)));
    } else if (!identical(*earlier->second, tensor)) {
      fail(ErrorKind::bad_input, "two different arrays are named '{}'", name);
    }
  }
  draft.publish();
}

}  // namespace

Tensor read_npy(const std::string& path) {
  return with_context(path, [&] {
    const InputFile file(path);
    if (is_archive(file)) {
      fail(ErrorKind::bad_input, "expected one array in a .npy file, found an archive such as a .npz file");
    }
    size_t offset = 0;
    return decode_npy(file.size(), [&](std::span<char> target) {
      file.read(offset, target);
      offset += target.size();
    });
  });
}

NamedTensors read_npz(const std::string& path) {
  return with_context(path, [&] { return read_archive(path); });
}

void write_npz(const std::string& path, const NamedTensors& tensors) {
  with_context(path, [&] { write_archive(path, tensors); });
}

}  // namespace graphmill
