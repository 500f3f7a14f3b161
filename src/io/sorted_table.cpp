// LevelDB itself is not used: its reader trusts the sizes in a file.
#include "io/sorted_table.h"

#include <google/protobuf/io/coded_stream.h>
#include <snappy.h>

#include <array>
#include <cstring>

#include "base/error.h"
#include "io/checksum.h"
#include "io/tensor_bytes.h"

namespace graphmill {
namespace {

constexpr size_t max_unpacked_bytes = size_t{256} << 20;
constexpr size_t footer_bytes = 48;
constexpr size_t word_bytes = sizeof(std::uint32_t);

enum class Compression : char { none, snappy };

void require(bool condition, std::string_view complaint = "a block is malformed") {
  if (!condition) fail(ErrorKind::bad_model, "cannot read the index: {}", complaint);
}

std::uint64_t take_number(std::string_view& bytes) {
  const std::optional<std::uint64_t> number = take_varint(bytes);
  require(number.has_value());
  return *number;
}

std::string_view take(std::string_view& bytes, std::uint64_t count) {
  require(count <= bytes.size(), "a size points beyond the data");
  const std::string_view taken = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return taken;
}

std::uint32_t last_word(std::string_view bytes) {
  std::uint32_t word = 0;
  require(bytes.size() >= word_bytes);
  std::memcpy(&word, bytes.data() + bytes.size() - word_bytes, word_bytes);
  return word;
}

class TableReader {
 public:
  explicit TableReader(std::string_view file) : file_(file) {}

  SortedTable read() {
    require(file_.size() >= footer_bytes && file_.ends_with(table_magic), "it is cut off, or is no index");
    std::string_view footer = file_.substr(file_.size() - footer_bytes);
    // The place of the meta blocks, of which a checkpoint has none.
    take_number(footer);
    take_number(footer);
    SortedTable places;
    add_entries(unpack_block(footer), places);
    SortedTable table;
    for (const auto& [last_key, place] : places) add_entries(unpack_block(place), table);
    return table;
  }

 private:
  void count_unpacked(size_t bytes) {
    unpacked_bytes_ += bytes;
    if (unpacked_bytes_ > max_unpacked_bytes)
      fail(ErrorKind::limit, "the index unpacks to more than the limit of {} MiB", max_unpacked_bytes >> 20);
  }

  // `place` is an offset and a size. The block is followed by its kind of compression, and a checksum of
  // both.
  std::string unpack_block(std::string_view place) {
    std::string_view rest = file_;
    take(rest, take_number(place));
    const std::string_view stored = take(rest, take_number(place));
    const std::string_view compression = take(rest, 1);
    count_unpacked(stored.size());
    Checksum checksum;
    checksum.add(stored);
    checksum.add(compression);
    require(checksum.masked() == last_word(take(rest, word_bytes)), "it is damaged: a checksum is wrong");
    if (Compression{compression[0]} == Compression::none) return std::string(stored);

    require(Compression{compression[0]} == Compression::snappy, "its kind of compression is unknown");
    size_t size = 0;
    require(snappy::GetUncompressedLength(stored.data(), stored.size(), &size));
    count_unpacked(size);
    std::string block;
    require(snappy::IsValidCompressedBuffer(stored.data(), stored.size()) &&
            snappy::Uncompress(stored.data(), stored.size(), &block));
    return block;
  }

  // Each key starts with a part of the one before. The block ends in offsets for searching, and their number.
  void add_entries(std::string_view block, SortedTable& table) {
    const size_t tail_bytes = (size_t{last_word(block)} + 1) * word_bytes;
    require(tail_bytes <= block.size());
    block.remove_suffix(tail_bytes);
    std::string key;
    while (!block.empty()) {
      const std::uint64_t shared_bytes = take_number(block);
      const std::uint64_t own_bytes = take_number(block);
      const std::uint64_t value_bytes = take_number(block);
      require(shared_bytes <= key.size());
      key.resize(shared_bytes);
      key += take(block, own_bytes);
      require(table.empty() || table.rbegin()->first < key, "its keys are out of order");
      count_unpacked(shared_bytes + sizeof(SortedTable::value_type));
      table.emplace_hint(table.end(), key, take(block, value_bytes));
    }
  }

  std::string_view file_;
  size_t unpacked_bytes_ = 0;
};

void append_number(std::uint64_t number, std::string& bytes) {
  std::array<std::uint8_t, 10> varint{};
  bytes.append(varint.data(),
               google::protobuf::io::CodedOutputStream::WriteVarint64ToArray(number, varint.data()));
}

void append_word(std::uint32_t word, std::string& bytes) {
  bytes.append(reinterpret_cast<const char*>(&word), word_bytes);
}

// Returns the block's place. Every key is written whole, so a search may start at any entry.
std::string append_block(const SortedTable& entries, std::string& file) {
  const size_t start = file.size();
  std::string offsets;
  for (const auto& [key, value] : entries) {
    append_word(file.size() - start, offsets);
    for (const size_t size : {size_t{0}, key.size(), value.size()}) append_number(size, file);
    file.append(key).append(value);
  }
  if (entries.empty()) append_word(0, offsets);
  file += offsets;
  append_word(offsets.size() / word_bytes, file);

  std::string place;
  append_number(start, place);
  append_number(file.size() - start, place);
  file += static_cast<char>(Compression::none);
  Checksum checksum;
  checksum.add(std::string_view(file).substr(start));
  append_word(checksum.masked(), file);
  return place;
}

}  // namespace

SortedTable decode_table(std::string_view bytes) {
  return TableReader(bytes).read();
}

std::string encode_table(const SortedTable& table) {
  std::string file;
  SortedTable places;
  if (!table.empty()) places.emplace(table.rbegin()->first, append_block(table, file));
  std::string footer = append_block({}, file);
  footer += append_block(places, file);
  footer.resize(footer_bytes - table_magic.size());
  return file.append(footer).append(table_magic);
}

}  // namespace graphmill
