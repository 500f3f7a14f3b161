// The input is a compiled model, whose header is made right. docs/compiled-models.md has the layout.
#include <xxhash.h>

#include <cstring>

#include "fuzz/models.h"
#include "fuzz/target.h"
#include "store/build_id.h"

namespace graphmill::fuzz {
namespace {

enum HeaderOffset {
  file_size = 16,
  portable = 24,
  targeted = 48,
  build = 72,
  checksum = 120,
  header_end = 128
};

std::uint64_t word_at(std::string_view file, size_t offset) {
  std::uint64_t word = 0;
  std::memcpy(&word, &file[offset], sizeof word);
  return word;
}

void set_word(std::string& file, size_t offset, std::uint64_t word) {
  std::memcpy(&file[offset], &word, sizeof word);
}

std::string_view part_of(std::string_view file, HeaderOffset part) {
  return file.substr(std::min(word_at(file, part), file.size()), word_at(file, part + 8));
}

void seal(std::string& file) {
  set_word(file, file_size, file.size());
  set_word(file, build, store::build_id);
  for (const HeaderOffset part : {portable, targeted}) {
    const std::string_view bytes = part_of(file, part);
    set_word(file, part + 16, XXH3_64bits(bytes.data(), bytes.size()));
  }
  set_word(file, checksum, XXH3_64bits(file.data(), checksum));
}

}  // namespace

void read(std::string_view input) {
  std::string file(input);
  if (file.size() >= header_end) seal(file);
  // Mutations keep the size, so the flags are chosen by the checksum.
  exercise(MappedFile{file}, file.size() >= header_end ? word_at(file, checksum) : 0);
}

// FlatBuffers are full of offsets, so nothing is moved.
std::string mutate(const std::string& input, Random& random) {
  if (input.size() < header_end || one_in(20, random)) return mutate_bytes(input);
  const std::string_view part = part_of(input, one_in(2, random) ? portable : targeted);
  if (part.size() < 8) return mutate_bytes(input);
  const size_t offset = part.data() - input.data() + (random() % (part.size() / 4 - 1) * 4);
  std::string file = input;
  if (one_in(3, random))
    return file.replace(offset, 8, mutate_bytes(input.substr(offset, 8), 0).append(8, '\0'), 0, 8);
  const std::int64_t value = odd_integer(static_cast<std::int32_t>(word_at(input, offset)), random);
  std::memcpy(&file[offset], &value, one_in(4, random) ? 8 : 4);
  return file;
}

}  // namespace graphmill::fuzz
