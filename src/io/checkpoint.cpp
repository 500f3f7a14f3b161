#include "io/checkpoint.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <filesystem>

#include "base/error_context.h"
#include "base/files/output_guard.h"
#include "checkpoint_schema.pb.h"
#include "io/sorted_table.h"
#include "io/tensor_bytes.h"

namespace graphmill {
namespace {

namespace schema = checkpoint_schema;

bool is_file(const std::string& path) {
  std::error_code unreadable;
  return std::filesystem::is_regular_file(path, unreadable);
}

// An old checkpoint is one LevelDB table, or one for each shard.
bool is_old_checkpoint(const std::string& prefix) {
  if (is_file(prefix)) return map_file(prefix).bytes.ends_with(table_magic);
  const std::filesystem::path first_shard = prefix + "-00000-of-";
  std::error_code unreadable;
  const std::filesystem::directory_iterator files(
      std::filesystem::absolute(first_shard, unreadable).parent_path(), unreadable);
  return std::ranges::any_of(files, [&](const std::filesystem::path& file) {
    return file.filename().string().starts_with(first_shard.filename().string());
  });
}

template <typename Message>
Message parse_value(const CheckpointIndex& index, const std::string& key) {
  const auto found = index.find(key);
  Message message;
  if (found == index.end() || !message.ParseFromString(found->second))
    fail(ErrorKind::bad_model, "an entry of the index is missing or damaged");
  return message;
}

Shape shape_of(const schema::Entry& entry) {
  Shape shape;
  for (const auto& dim : entry.shape().dim()) shape.push_back(dim.size());
  element_count(shape);
  return shape;
}

void append_big_endian(std::string& key, std::uint64_t value, int bytes) {
  for (int byte = bytes - 1; byte >= 0; --byte) key += static_cast<char>(value >> (8 * byte));
}

// Seven bits in each byte, the sign included. The bytes are counted by flipping as many leading bits.
void append_signed(std::string& key, int64_t value) {
  const int bytes = (static_cast<int>(std::bit_width<std::uint64_t>(value < 0 ? ~value : value)) / 7) + 1;
  append_big_endian(key, value ^ (((std::uint64_t{1} << bytes) - 1) << (7 * bytes)), bytes);
}

// Checks the slice, and spells out the lengths of whole axes.
TensorSlice within(const Shape& shape, TensorSlice slice) {
  bool fits = slice.starts.size() == shape.size();
  for (size_t axis = 0; fits && axis < shape.size(); ++axis) {
    int64_t& length = slice.lengths[axis];
    if (length == TensorSlice::whole_axis) length = shape[axis];
    fits = length >= 0 && slice.starts[axis] >= 0 && slice.starts[axis] <= shape[axis] - length;
  }
  if (!fits) {
    fail(ErrorKind::bad_model, "the part of shape {} at {} is not within the saved shape {}",
         to_string(slice.lengths), to_string(slice.starts), to_string(shape));
  }
  return slice;
}

TensorSlice overlap_of(TensorSlice first, const TensorSlice& second) {
  for (size_t axis = 0; axis < first.starts.size(); ++axis) {
    const int64_t end =
        std::min(first.starts[axis] + first.lengths[axis], second.starts[axis] + second.lengths[axis]);
    first.starts[axis] = std::max(first.starts[axis], second.starts[axis]);
    first.lengths[axis] = std::max<int64_t>(end - first.starts[axis], 0);
  }
  return first;
}

struct Part {
  TensorSlice slice;
  Tensor elements;
};

// The rank is at least 1.
void copy_overlap(const Part& from, const Part& to) {
  const TensorSlice overlap = overlap_of(from.slice, to.slice);
  const size_t width = size_of(to.elements.type);
  const auto row_in = [&](const Part& part, int64_t row) {
    int64_t index = row * overlap.lengths.back();
    int64_t offset = 0;
    int64_t stride = 1;
    for (size_t axis = overlap.starts.size(); axis-- > 0;) {
      offset += (overlap.starts[axis] - part.slice.starts[axis] + (index % overlap.lengths[axis])) * stride;
      index /= overlap.lengths[axis];
      stride *= part.slice.lengths[axis];
    }
    return part.elements.as<char>() + (offset * width);
  };
  const int64_t rows = element_count(overlap.lengths) / overlap.lengths.back();
  for (int64_t row = 0; row < rows; ++row)
    std::memcpy(row_in(to, row), row_in(from, row), overlap.lengths.back() * width);
}

// Each part overlaps the wanted slice.
Tensor assemble(ElementType type, const TensorSlice& wanted, const std::vector<Part>& parts) {
  int64_t covered = 0;
  for (const Part& part : parts) covered += element_count(overlap_of(part.slice, wanted).lengths);
  if (covered != element_count(wanted.lengths)) {
    fail(ErrorKind::bad_model, "the saved parts hold {} of its {} elements", covered,
         element_count(wanted.lengths));
  }
  if (parts.size() == 1 && parts[0].slice.lengths == wanted.lengths) return parts[0].elements;
  const Part result{wanted, Tensor::uninitialised(type, wanted.lengths)};
  // Parts that overlap each other could leave gaps, which must not hold stray string pointers.
  std::memset(result.elements.data, 0, result.elements.bytes());
  for (const Part& part : parts) copy_overlap(part, result);
  return type == ElementType::string ? Tensor::copy_of(result.elements) : result.elements;
}

}  // namespace

// In TensorFlow's order-preserving code: zero, the name, the rank, and each start and length.
std::string key_of_slice(std::string_view name, const TensorSlice& slice) {
  std::string key(1, '\0');
  for (const char character : name) {
    key += character;
    if (character == '\0' || character == '\xFF') key += static_cast<char>(~character);
  }
  key += {'\0', '\1'};
  const size_t rank = slice.starts.size();
  const int rank_bytes = (static_cast<int>(std::bit_width(rank)) + 7) / 8;
  key += static_cast<char>(rank_bytes);
  append_big_endian(key, rank, rank_bytes);
  for (size_t axis = 0; axis < rank; ++axis) {
    append_signed(key, slice.starts[axis]);
    append_signed(key, slice.lengths[axis]);
  }
  return key;
}

std::string shard_path(const std::string& prefix, int number, int count) {
  return fmt::format("{}.data-{:05}-of-{:05}", prefix, number, count);
}

void add_string_length(Checksum& checksum, std::uint64_t length) {
  checksum.add({reinterpret_cast<const char*>(&length), length >> 32 == 0 ? 4u : 8u});
}

bool Checkpoint::exists(const std::string& prefix) {
  return is_file(prefix + ".index") || is_old_checkpoint(prefix);
}

Checkpoint::Checkpoint(std::string prefix, bool is_mapped)
    : prefix_(std::move(prefix)), is_mapped_(is_mapped) {
  const std::string path = prefix_ + ".index";
  if (!is_file(path) && is_old_checkpoint(prefix_)) {
    fail(
        ErrorKind::unsupported,
        "it is in the old single-file format; to convert it, restore it in TensorFlow and save it again with "
        "tf.compat.v1.train.Saver(write_version=2), which writes an .index and a .data file");
  }
  std::error_code unreadable;
  if (!is_file(path) && std::filesystem::exists(prefix_, unreadable)) {
    fail(ErrorKind::io,
         "there is no {}; give the start of the files' names, such as dir/model for dir/model.index", path);
  }
  follow_replacement();
  for (int number = 0; number < shard_count_; ++number) {
    const std::string shard = shard_path(prefix_, number, shard_count_);
    if (!is_file(shard)) break;
    with_context(shard, [&] { OutputGuard::note_input(shard); });
  }
}

// A writer leaves an index's files alone for as long as that index is in place.
bool Checkpoint::follow_replacement() {
  const std::string path = prefix_ + ".index";
  for (bool was_replaced = false;; was_replaced = true) {
    std::string bytes = with_context(path, [&] { return InputFile(path).contents(); });
    if (bytes == index_bytes_) return was_replaced;
    index_ = with_context(path, [&] { return decode_table(bytes); });
    index_bytes_ = std::move(bytes);
    const auto header = parse_value<schema::Header>(index_, "");
    if (header.endianness() != 0) fail(ErrorKind::unsupported, "big-endian checkpoints are not supported");
    shard_count_ = header.num_shards();
    open_shards();
  }
}

void Checkpoint::open_shards() {
  // A process may have few descriptors, and Graphmill writes at most two shards.
  constexpr int max_opened = 64;
  shards_.clear();
  read_keys_.clear();
  kept_.clear();
  try {
    for (int number = 0; number < std::min(shard_count_, max_opened); ++number) shard(number);
  } catch (const Error&) {
    // It is an error only for one who reads that shard.
    return;
  }
}

std::optional<Checkpoint::Entry> Checkpoint::find(const std::string& key) const {
  if (key.empty() || !index_.contains(key)) return std::nullopt;
  const auto entry = parse_value<schema::Entry>(index_, key);
  return Entry{entry.dtype(), shape_of(entry), entry.crc32c()};
}

Tensor Checkpoint::read(const std::string& key, ElementType type, const std::optional<TensorSlice>& slice) {
  if (type == ElementType::handle) fail(ErrorKind::unsupported, "saved variants are not supported");
  const auto entry = parse_value<schema::Entry>(index_, key);
  const Shape shape = shape_of(entry);
  const TensorSlice whole{Shape(shape.size(), 0), shape};
  const TensorSlice wanted = slice ? within(shape, *slice) : whole;
  std::vector<Part> parts;
  const auto add_part = [&](const std::string& stored_key, const TensorSlice& part) {
    if (element_count(overlap_of(part, wanted).lengths) > 0)
      parts.push_back({part, read_stored(stored_key, type, part.lengths)});
  };
  if (entry.slices().empty()) add_part(key, whole);
  if (!slice) read_keys_.insert(key);
  for (const TensorSlice& saved : saved_slices(key)) {
    const TensorSlice part = within(shape, saved);
    add_part(key_of_slice(key, saved), part);
  }
  return assemble(type, wanted, parts);
}

std::vector<TensorSlice> Checkpoint::saved_slices(const std::string& key) const {
  const auto entry = parse_value<schema::Entry>(index_, key);
  std::vector<TensorSlice> slices;
  for (const schema::Entry::Slice& saved : entry.slices()) {
    TensorSlice& slice = slices.emplace_back();
    for (const auto& extent : saved.extent()) {
      slice.starts.push_back(extent.start());
      slice.lengths.push_back(extent.length());
    }
  }
  return slices;
}

MappedFile Checkpoint::stored_bytes(const std::string& key) {
  if (kept_.contains(key)) return kept_.at(key);
  const auto entry = parse_value<schema::Entry>(index_, key);
  const auto& [file, mapping] = shard(entry.shard_id());
  if (entry.offset() > file->size() || entry.size() > file->size() - entry.offset()) {
    fail(ErrorKind::bad_model, "the data file is cut off: expected {} bytes at offset {}, but it ends at {}",
         entry.size(), entry.offset(), file->size());
  }
  if (is_mapped_) return {mapping.bytes.substr(entry.offset(), entry.size()), mapping.owner};
  return file->copy(entry.offset(), entry.size());
}

void Checkpoint::keep_unread() {
  for (const auto& [key, entry] : index_) {
    if (!key.empty() && !read_keys_.contains(key) && saved_slices(key).empty())
      kept_[key] = stored_bytes(key);
  }
}

Tensor Checkpoint::read_stored(const std::string& key, ElementType type, const Shape& shape) {
  const auto entry = parse_value<schema::Entry>(index_, key);
  auto [bytes, owner] = stored_bytes(key);
  Checksum checksum;
  std::vector<std::uint64_t> lengths;
  if (type == ElementType::string) lengths = take_string_lengths(bytes, element_count(shape));
  for (const std::uint64_t length : lengths) add_string_length(checksum, length);
  checksum.add(bytes);
  if (checksum.masked() != entry.crc32c()) {
    fail(ErrorKind::bad_model, "wrong checksum: expected {:#010x}, found {:#010x}; the data file is damaged",
         entry.crc32c(), checksum.masked());
  }
  if (type != ElementType::string) return tensor_over(type, shape, bytes, owner);
  // The lengths are followed by a checksum of their own.
  return split_strings(shape, lengths, bytes.substr(std::min(sizeof(std::uint32_t), bytes.size())));
}

const Checkpoint::Shard& Checkpoint::shard(int number) {
  if (!shards_.contains(number)) {
    const std::string path = shard_path(prefix_, number, shard_count_);
    shards_[number] = with_context(path, [&] {
      const auto file = std::make_shared<const InputFile>(path);
      return Shard{file, is_mapped_ ? file->map() : MappedFile()};
    });
  }
  return shards_[number];
}

}  // namespace graphmill
