// The input is a checkpoint's index, followed by the bytes that each of its shards holds.
#include "io/checkpoint.h"

#include "fuzz/sealing.h"
#include "fuzz/target.h"
#include "io/sorted_table.h"
#include "io/tensor_bytes.h"

namespace graphmill::fuzz {
namespace {

constexpr size_t footer_bytes = 48;
constexpr size_t seal_bytes = 4;

size_t index_size(std::string_view input) {
  const size_t magic = input.find(table_magic);
  return magic == std::string_view::npos ? input.size() : magic + table_magic.size();
}

// By TensorFlow's numbers, one type of each width and kind.
ElementType type_of(const Checkpoint::Entry& entry) {
  if (entry.data_type == 7) return ElementType::string;
  if (entry.data_type == 10) return ElementType::boolean;
  return entry.data_type == 9 ? ElementType::int64 : ElementType::float32;
}

Checkpoint checkpoint_of(std::string_view input) {
  put_file("input.index", input.substr(0, index_size(input)));
  for (const auto& [number, count] : {std::pair{0, 1}, {0, 2}, {1, 2}})
    put_file(shard_path("input", number, count), input.substr(index_size(input)));
  return Checkpoint("input");
}

// The footer gives the places of the meta block and of the last block. One data block comes before them.
void seal_blocks(std::string& index) {
  if (index.size() < footer_bytes) return;
  std::string_view footer = std::string_view(index).substr(index.size() - footer_bytes);
  std::uint64_t numbers[4];
  for (std::uint64_t& number : numbers) number = take_varint(footer).value_or(0);
  for (const auto& [start, size] :
       {std::pair{std::uint64_t{0}, numbers[0] - seal_bytes}, {numbers[2], numbers[3] + 1}}) {
    if (start < index.size() && size < index.size() - start)
      index.replace(start + size, seal_bytes, seal_of(index.substr(start, size)));
  }
}

// Of two values for one field, the last counts.
void seal_entry(Checkpoint& checkpoint, const std::string& key, std::string& stored) {
  constexpr char checksum_tag = (6 << 3) + 5;
  const std::optional<Checkpoint::Entry> entry = checkpoint.find(key);
  if (!entry) return;
  auto [bytes, owner] = checkpoint.stored_bytes(key);
  Checksum checksum;
  if (type_of(*entry) == ElementType::string) {
    for (const std::uint64_t length : take_string_lengths(bytes, element_count(entry->shape)))
      add_string_length(checksum, length);
  }
  stored += checksum_tag + seal_of(bytes, checksum);
}

}  // namespace

void read(std::string_view input) {
  Checkpoint checkpoint = checkpoint_of(input);
  for (const auto& item : checkpoint.index()) {
    allow_refusal([&] {
      const std::optional<Checkpoint::Entry> entry = checkpoint.find(item.first);
      if (!entry) return;
      Tensor::copy_of(checkpoint.read(item.first, type_of(*entry), std::nullopt));
      TensorSlice middle;
      for (const int64_t size : entry->shape) {
        middle.starts.push_back(size / 4);
        middle.lengths.push_back(size / 2);
      }
      Tensor::copy_of(checkpoint.read(item.first, type_of(*entry), middle));
    });
  }
}

std::string mutate(const std::string& input, Random& random) {
  std::string index = input.substr(0, index_size(input));
  std::string data = input.substr(index.size());
  SortedTable table;
  allow_refusal([&] { table = decode_table(index); });
  if (table.empty() || one_in(3, random)) {
    index = mutate_bytes(index, 0);
    if (!one_in(10, random)) seal_blocks(index);
    return index + data;
  }
  auto& entry = *std::next(table.begin(), static_cast<int64_t>(random() % table.size()));
  if (one_in(4, random)) {
    data = mutate_bytes(data);
  } else {
    entry.second = mutate_message(entry.second, random);
  }
  allow_refusal([&] {
    Checkpoint checkpoint = checkpoint_of(encode_table(table) + data);
    seal_entry(checkpoint, entry.first, entry.second);
  });
  return encode_table(table) + data;
}

}  // namespace graphmill::fuzz
