// A checkpoint is several files, and only one can be replaced at a time. But the index says how many shards
// there are, and that number is part of the other files' names. So a new checkpoint is first laid beside the
// old one as two shards, and committed by renaming its index. Then the same step gives it the usual names.
#include "io/checkpoint_writer.h"

#include <fcntl.h>
#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <filesystem>

#include "base/error_context.h"
#include "base/files/folders.h"
#include "base/files/permissions.h"
#include "base/wording.h"
#include "checkpoint_schema.pb.h"
#include "io/checkpoint_list.h"
#include "io/checksum.h"
#include "io/numpy.h"
#include "io/sorted_table.h"

namespace graphmill {
namespace {

namespace fs = std::filesystem;
namespace schema = checkpoint_schema;

constexpr int64_t progress_version = 2;

std::string index_file(CheckpointIndex index, int shard_count) {
  schema::Header header;
  header.set_num_shards(shard_count);
  header.mutable_version()->set_producer(1);
  index[""] = header.SerializeAsString();
  return encode_table(index);
}

std::string progress_path(const std::string& prefix, int shard_count) {
  return prefix + (shard_count == 1 ? ".progress" : ".progress-next");
}

schema::Entry entry_for(int64_t data_type, const Shape& shape) {
  schema::Entry entry;
  entry.set_dtype(static_cast<int>(data_type));
  schema::Entry::Shape& sizes = *entry.mutable_shape();
  for (const int64_t size : shape) sizes.add_dim()->set_size(size);
  return entry;
}

// The lengths as varints, their checksum, and then the bytes.
void append_strings(const TensorView& value, std::string& data, Checksum& checksum) {
  for (int64_t index = 0; index < value.size(); ++index) {
    const std::uint64_t length = value.string_at(index).size();
    std::array<std::uint8_t, 10> varint{};
    data.append(varint.data(),
                google::protobuf::io::CodedOutputStream::WriteVarint64ToArray(length, varint.data()));
    add_string_length(checksum, length);
  }
  const size_t start = data.size();
  const std::uint32_t of_lengths = checksum.masked();
  data.append(reinterpret_cast<const char*>(&of_lengths), sizeof of_lengths);
  for (int64_t index = 0; index < value.size(); ++index) data += value.string_at(index);
  checksum.add(std::string_view(data).substr(start));
}

// Holds files until all are written, so that a full disk is met before anything is replaced. Its name is
// fixed, so what a killed process leaves there goes with the next save.
class Draft {
 public:
  explicit Draft(const std::string& prefix)
      : folder_(prefix + ".draft"), target_(fs::absolute(prefix).parent_path()) {
    fs::remove_all(folder_);
    fs::create_directories(folder_);
    // The files in it get their permissions last.
    std::error_code lacks_permissions;
    fs::permissions(folder_, fs::perms::group_all | fs::perms::others_all, fs::perm_options::remove,
                    lacks_permissions);
  }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    std::error_code ignored;
    fs::remove_all(folder_, ignored);
  }

  // Where the file waits that will have this path.
  std::string place_of(const fs::path& path) const { return folder_ / path.filename(); }

  void duplicate(const fs::path& original, const fs::path& copy) const {
    std::error_code lacks_links;
    fs::create_hard_link(place_of(original), place_of(copy), lacks_links);
    if (lacks_links) write_file(place_of(copy), map_file(place_of(original)).bytes);
  }

  void take_permissions(const fs::path& path, const fs::path& earlier) const {
    inherit_permissions(Descriptor(place_of(path), O_RDONLY, "write"), earlier);
  }

  void publish(const fs::path& path, const fs::path& as) const { fs::rename(place_of(path), as); }
  void sync() const { sync_folder(target_); }

 private:
  fs::path folder_;
  fs::path target_;
};

// Zero if there is no checkpoint to protect.
int shard_count_at(const std::string& prefix) {
  try {
    return Checkpoint(prefix).shard_count();
  } catch (const Error&) {
    return 0;
  }
}

void remove_other_shards(const std::string& prefix) {
  const std::string start = fs::path(prefix).filename().string() + ".data-";
  const fs::path kept = fs::path(shard_path(prefix, 0, 1)).filename();
  for (const fs::path& file : fs::directory_iterator(fs::absolute(prefix).parent_path())) {
    const std::string name = file.filename();
    if (name.starts_with(start) && name.size() == kept.string().size() && name != kept &&
        name.find("-of-", start.size()) != std::string::npos)
      fs::remove(file);
  }
  fs::remove(progress_path(prefix, 2));
}

std::string existing_or(const std::string& path, const std::string& otherwise) {
  std::error_code unreadable;
  return fs::exists(path, unreadable) ? path : otherwise;
}

void list_as_latest(const std::string& prefix, const Draft& draft) {
  const std::string path = checkpoint_list_path(prefix);
  // The writers of the folder's other prefixes share the file. One that is suspended must not hold this up.
  PathLock lock(path);
  std::ignore = lock.try_lock_for(std::chrono::seconds(10));
  const std::optional<std::string> text = checkpoint_list_with(prefix);
  if (!text) return;
  write_file(draft.place_of(path), *text);
  draft.take_permissions(path, path);
  draft.publish(path, path);
}

// A save may replace or remove the file at any moment, but replaces the index first.
std::optional<NamedTensors> read_progress_file(Checkpoint& checkpoint) {
  while (true) {
    const std::string path = progress_path(checkpoint.prefix(), checkpoint.shard_count());
    std::optional<NamedTensors> arrays;
    try {
      if (std::error_code unreadable; fs::exists(path, unreadable)) arrays = read_npz(path);
    } catch (const Error&) {
      if (checkpoint.follow_replacement()) continue;
      throw;
    }
    if (!checkpoint.follow_replacement()) return arrays;
  }
}

template <typename Action>
void with_file_errors(const Action& action) {
  try {
    action();
  } catch (const fs::filesystem_error& error) {
    fail(ErrorKind::io, "cannot write {}: {}", error.path1().string(), error.code().message());
  }
}

}  // namespace

CheckpointLock::CheckpointLock(std::string prefix) : prefix_(std::move(prefix)) {
  if (fs::path(prefix_).filename().empty())
    fail(ErrorKind::bad_input, "expected the start of the files' names, such as {}model", prefix_);
  with_file_errors([&] {
    fs::create_directories(fs::absolute(prefix_).parent_path());
    // The wait lets two that come at once settle which of them gets it.
    if (!lock_.emplace(prefix_ + ".index").try_lock_for(std::chrono::milliseconds(200))) {
      fail(ErrorKind::io, "it is in use by another trainer; give each its own prefix{}",
           Wording{.in_command = ", or under mpirun add --data-parallel"});
    }
    const Draft trial(prefix_);
  });
}

int64_t fingerprint_of(const CheckpointIndex& index) {
  Checksum checksum;
  for (const auto& [key, entry] : index) {
    if (key.empty()) continue;
    checksum.add(key);
    checksum.add(entry);
  }
  return checksum.masked();
}

void CheckpointWriter::insert(const std::string& key, std::string entry) {
  if (key.empty() || !index_.emplace(key, std::move(entry)).second)
    fail(ErrorKind::bad_model, "the key '{}' is empty or taken", key);
}

void CheckpointWriter::add(const std::string& key, int64_t data_type, const TensorView& value) {
  schema::Entry entry = entry_for(data_type, value.shape);
  entry.set_offset(data_.size());
  Checksum checksum;
  if (value.type == ElementType::string) {
    append_strings(value, data_, checksum);
  } else {
    const std::string_view bytes(value.as<char>(), value.bytes());
    data_ += bytes;
    checksum.add(bytes);
  }
  entry.set_size(data_.size() - entry.offset());
  entry.set_crc32c(checksum.masked());
  insert(key, entry.SerializeAsString());
}

void CheckpointWriter::add_part(const std::string& key, int64_t data_type, const Shape& whole_shape,
                                const TensorSlice& slice, const TensorView& value) {
  add(key_of_slice(key, slice), data_type, value);
  schema::Entry whole = entry_for(data_type, whole_shape);
  std::string& stored = index_[key];
  if (!stored.empty()) whole.ParseFromString(stored);
  schema::Entry::Slice& listed = *whole.add_slices();
  for (size_t axis = 0; axis < slice.starts.size(); ++axis) {
    schema::Entry::Slice::Extent& extent = *listed.add_extent();
    if (slice.lengths[axis] == TensorSlice::whole_axis) continue;
    extent.set_start(slice.starts[axis]);
    extent.set_length(slice.lengths[axis]);
  }
  stored = whole.SerializeAsString();
}

void CheckpointWriter::copy_stored(Checkpoint& other, const std::string& key) {
  const MappedFile stored = other.stored_bytes(key);
  schema::Entry entry;
  entry.ParseFromString(other.index().at(key));
  entry.clear_shard_id();
  entry.set_offset(data_.size());
  data_ += stored.bytes;
  insert(key, entry.SerializeAsString());
}

void CheckpointWriter::add_rest_of(Checkpoint& other) {
  for (const auto& [key, entry] : other.index()) {
    // The header's key is empty, and those of parts start with a zero.
    if (key.empty() || key.front() == '\0' || index_.contains(key)) continue;
    const std::vector<TensorSlice> slices = other.saved_slices(key);
    for (const TensorSlice& slice : slices) copy_stored(other, key_of_slice(key, slice));
    if (slices.empty()) {
      copy_stored(other, key);
    } else {
      insert(key, entry);
    }
  }
}

void CheckpointWriter::write(const CheckpointLock& lock, NamedTensors progress) const {
  const std::string& prefix = lock.prefix();
  progress.emplace_back("version", Tensor::from_integers(ElementType::int64, {}, {progress_version}));
  progress.emplace_back("fingerprint",
                        Tensor::from_integers(ElementType::int64, {}, {fingerprint_of(index_)}));
  with_file_errors([&] {
    const Draft draft(prefix);
    const auto index_path = [&](int shard_count) { return fmt::format("{}.index-{}", prefix, shard_count); };
    const int earlier_count = shard_count_at(prefix);
    write_file(draft.place_of(shard_path(prefix, 0, 1)), data_);
    write_npz(draft.place_of(progress_path(prefix, 1)), progress);
    write_file(draft.place_of(index_path(1)), index_file(index_, 1));

    const std::string earlier_index = prefix + ".index";
    const std::string earlier_shard =
        existing_or(shard_path(prefix, 0, std::max(earlier_count, 1)), earlier_index);
    const std::string earlier_progress = existing_or(progress_path(prefix, earlier_count), earlier_shard);
    const auto take_permissions = [&](int shard_count) {
      for (int shard = 0; shard < shard_count; ++shard)
        draft.take_permissions(shard_path(prefix, shard, shard_count), earlier_shard);
      draft.take_permissions(progress_path(prefix, shard_count), earlier_progress);
      draft.take_permissions(index_path(shard_count), earlier_index);
    };
    const auto commit = [&](int shard_count) {
      take_permissions(shard_count);
      for (int shard = 0; shard < shard_count; ++shard)
        draft.publish(shard_path(prefix, shard, shard_count), shard_path(prefix, shard, shard_count));
      draft.publish(progress_path(prefix, shard_count), progress_path(prefix, shard_count));
      draft.sync();
      draft.publish(index_path(shard_count), prefix + ".index");
      draft.sync();
    };
    if (earlier_count == 1) {
      draft.duplicate(shard_path(prefix, 0, 1), shard_path(prefix, 0, 2));
      draft.duplicate(progress_path(prefix, 1), progress_path(prefix, 2));
      write_file(draft.place_of(shard_path(prefix, 1, 2)), "");
      write_file(draft.place_of(index_path(2)), index_file(index_, 2));
      commit(2);
    }
    commit(1);
    remove_other_shards(prefix);
    list_as_latest(prefix, draft);
  });
}

std::optional<NamedTensors> read_progress(Checkpoint& checkpoint) {
  std::optional<NamedTensors> arrays = read_progress_file(checkpoint);
  if (!arrays) return std::nullopt;
  NamedTensors& progress = *arrays;
  const std::string path = progress_path(checkpoint.prefix(), checkpoint.shard_count());
  const auto take = [&](std::string_view name) {
    const auto found = std::ranges::find(progress, name, &NamedTensors::value_type::first);
    if (found == progress.end() || found->second.type != ElementType::int64 || found->second.size() != 1)
      fail(ErrorKind::bad_model, "{}: the {} is missing", path, name);
    const int64_t value = found->second.integer_at(0);
    progress.erase(found);
    return value;
  };
  if (const int64_t version = take("version"); version < 1 || version > progress_version) {
    fail(ErrorKind::unsupported, "{}: it has format version {}, but this release reads up to version {}",
         path, version, progress_version);
  }
  if (take("fingerprint") != fingerprint_of(checkpoint.index())) return std::nullopt;
  return arrays;
}

}  // namespace graphmill
