#include "store/container.h"

#include <xxhash.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "base/error.h"
#include "base/pages.h"
#include "base/tensor.h"
#include "engines/instruction_set.h"
#include "store/build_id.h"

namespace graphmill::store {
namespace {

constexpr std::string_view signature = "\x89GMILL\r\n";
constexpr std::uint64_t format_version = 1;
constexpr size_t page_bytes = 4096;
// Smaller sections, such as biases, are kept together. Among the large ones, each would make the system map
// its neighbours too, which a run does not need where it has them packed.
constexpr size_t least_large_section = size_t{64} << 10;

struct Header {
  std::array<char, 8> signature{};
  std::uint64_t version = 0;
  std::uint64_t file_size = 0;
  Section portable;
  Section targeted;
  std::uint64_t build = 0;
  std::array<char, 40> instruction_set{};
  // Of all that comes before.
  std::uint64_t checksum = 0;
};

static_assert(sizeof(Header) == 128 && std::endian::native == std::endian::little);

std::uint64_t checksum_of(std::string_view bytes) {
  return XXH3_64bits(bytes.data(), bytes.size());
}

std::string_view as_bytes(const Header& header) {
  return {reinterpret_cast<const char*>(&header), sizeof header};
}

std::uint64_t checksum_of(const Header& header) {
  return checksum_of(as_bytes(header).substr(0, offsetof(Header, checksum)));
}

Header header_for_this_machine() {
  Header header{.version = format_version, .build = build_id};
  std::ranges::copy(signature, header.signature.begin());
  const std::string name = instruction_set();
  GRAPHMILL_ASSERT(name.size() <= header.instruction_set.size());
  std::ranges::copy(name, header.instruction_set.begin());
  return header;
}

Header read_header(std::string_view bytes) {
  if (bytes.empty()) fail(ErrorKind::bad_model, "is cut off: it is empty");
  if (!has_signature(bytes))
    fail(ErrorKind::bad_model, "is damaged, or is no compiled model: it lacks the signature of one");
  if (bytes.size() < sizeof(Header))
    fail(ErrorKind::bad_model, "is cut off: it has {} bytes, which is less than a header", bytes.size());
  Header header;
  std::memcpy(&header, bytes.data(), sizeof header);
  const bool is_intact = header.checksum == checksum_of(header);
  if (header.version > format_version) {
    fail(ErrorKind::unsupported,
         "is from a newer release{}: it has format version {}, and this release reads up to {}",
         is_intact ? "" : ", or is damaged", header.version, format_version);
  }
  if (!is_intact || header.version == 0) fail_as_damaged("the header does not match its checksum");
  if (bytes.size() < header.file_size)
    fail(ErrorKind::bad_model, "is cut off: it has {} of its {} bytes", bytes.size(), header.file_size);
  if (bytes.size() > header.file_size)
    fail_as_damaged(fmt::format("it has {} bytes, but was written with {}", bytes.size(), header.file_size));
  return header;
}

// Weights are used where they lie, so they must be aligned, and must last.
MappedFile usable_in_place(MappedFile file) {
  if (file.owner && reinterpret_cast<std::uintptr_t>(file.bytes.data()) % buffer_alignment == 0) return file;
  const std::shared_ptr<void> memory = allocate_bytes(file.bytes.size());
  std::ranges::copy(file.bytes, static_cast<char*>(memory.get()));
  return {{static_cast<const char*>(memory.get()), file.bytes.size()}, memory};
}

}  // namespace

bool has_signature(std::string_view bytes) {
  return !bytes.empty() && signature.starts_with(bytes.substr(0, signature.size()));
}

void fail_as_damaged(std::string_view cause) {
  fail(ErrorKind::bad_model, "is damaged: {}", cause);
}

ContainerWriter::ContainerWriter(const std::string& path) : file_(path) {
  write(as_bytes(Header()));
}

int ContainerWriter::add(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  const auto [entry, is_new] = by_content_.try_emplace({hash.low64, hash.high64}, sections_.size());
  if (!is_new) return entry->second;
  if (bytes.size() < least_large_section) {
    small_sections_.emplace_back(entry->second, bytes);
    sections_.emplace_back();
  } else {
    sections_.push_back(append(bytes, page_bytes));
  }
  return entry->second;
}

const std::vector<Section>& ContainerWriter::close_sections() {
  for (const auto& [number, bytes] : std::exchange(small_sections_, {}))
    sections_[number] = append(bytes, buffer_alignment);
  return sections_;
}

std::uint64_t ContainerWriter::finish(std::string_view portable, std::string_view targeted) {
  Header header = header_for_this_machine();
  header.portable = append(portable, buffer_alignment);
  if (!targeted.empty()) header.targeted = append(targeted, buffer_alignment);
  header.file_size = size_;
  header.checksum = checksum_of(header);
  file_.append(unwritten_);
  file_.overwrite_start(as_bytes(header));
  file_.publish();
  return size_;
}

Section ContainerWriter::append(std::string_view bytes, size_t alignment) {
  write(std::string((alignment - size_ % alignment) % alignment, '\0'));
  const Section section{size_, bytes.size(), checksum_of(bytes)};
  write(bytes);
  return section;
}

// Whole, aligned blocks let the system cache the file in huge pages, which take few faults to map.
void ContainerWriter::write(std::string_view bytes) {
  size_ += bytes.size();
  while (!bytes.empty()) {
    const std::string_view piece = bytes.substr(0, huge_page_bytes - unwritten_.size());
    bytes.remove_prefix(piece.size());
    unwritten_ += piece;
    if (unwritten_.size() < huge_page_bytes) continue;
    file_.append(unwritten_);
    unwritten_.clear();
  }
}

Container::Container(MappedFile file) {
  const Header header = read_header(file.bytes);
  file_ = usable_in_place(std::move(file));
  portable_ = checked_bytes_of(header.portable, "the portable part");
  if (header.targeted.size == 0) return;
  const std::string_view targeted = checked_bytes_of(header.targeted, "the target part");
  const Header own = header_for_this_machine();
  if (header.build == own.build && header.instruction_set == own.instruction_set) targeted_ = targeted;
}

std::string_view Container::bytes_of(const Section& section) const {
  const size_t size = file_.bytes.size();
  if (section.offset > size || section.size > size - section.offset || section.offset % buffer_alignment != 0)
    fail_as_damaged("a section is not aligned, or lies outside the file");
  return file_.bytes.substr(section.offset, section.size);
}

std::string_view Container::checked_bytes_of(const Section& section, std::string_view what) const {
  const std::string_view bytes = bytes_of(section);
  if (checksum_of(bytes) != section.checksum)
    fail_as_damaged(fmt::format("{} at offset {} does not match its checksum", what, section.offset));
  return bytes;
}

}  // namespace graphmill::store
