#include "store/container.h"

#include <xxhash.h>
#if defined(__x86_64__)
// Picks the widest instructions at run time.
#include <xxh_x86dispatch.h>
#endif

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
constexpr size_t min_large_section = size_t{64} << 10;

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

Header read_header(const InputFile& file) {
  const MappedFile start = file.copy(0, std::min(file.size(), sizeof(Header)));
  const std::string_view bytes = start.bytes;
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
  if (file.size() < header.file_size)
    fail(ErrorKind::bad_model, "is cut off: it has {} of its {} bytes", file.size(), header.file_size);
  if (file.size() > header.file_size)
    fail_as_damaged(fmt::format("it has {} bytes, but was written with {}", file.size(), header.file_size));
  return header;
}

void sort_and_drop_repeats(std::vector<Section>& sections) {
  std::ranges::sort(sections);
  sections.erase(std::ranges::unique(sections).begin(), sections.end());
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
  if (bytes.size() < min_large_section) {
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
  file_.write(unwritten_);
  file_.seek(0);
  file_.write(as_bytes(header));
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
    file_.write(unwritten_);
    unwritten_.clear();
  }
}

Container::Container(InputFile file, bool is_mapped) : file_(std::move(file)) {
  const Header header = read_header(file_);
  if (is_mapped) {
    mapping_ = file_.map();
    prefer_huge_pages(mapping_->bytes);
  }
  portable_ = checked_copy(header.portable, "the portable part");
  if (header.targeted.size == 0) return;
  MappedFile targeted = checked_copy(header.targeted, "the target part");
  const Header own = header_for_this_machine();
  if (header.build == own.build && header.instruction_set == own.instruction_set)
    targeted_ = std::move(targeted);
}

MappedFile Container::bytes_of(const Section& section) {
  require_inside(section);
  if (mapping_) return {mapping_->bytes.substr(section.offset, section.size), mapping_->owner};
  if (!copies_.contains(section)) copies_[section] = checked_copy(section, "the weight");
  return copies_[section];
}

void Container::read_together(std::vector<Section> sections) {
  if (mapping_) return;
  sort_and_drop_repeats(sections);
  size_t total = 0;
  for (const Section& section : sections) {
    require_inside(section);
    total += align_up(section.size);
    if (total > file_.size()) fail_as_damaged("its sections overlap");
  }
  const std::shared_ptr<void> memory = allocate_bytes(total);
  char* target = static_cast<char*>(memory.get());
  for (const Section& section : sections) {
    read_checked(section, target, "the weight");
    copies_[section] = {{target, section.size}, memory};
    checked_.insert(section);
    target += align_up(section.size);
  }
}

void Container::check(std::vector<Section> sections) {
  sort_and_drop_repeats(sections);
  size_t end = 0;
  for (const Section& section : sections) {
    require_inside(section);
    if (section.offset < std::exchange(end, section.offset + section.size))
      fail_as_damaged("its sections overlap");
    if (checked_.insert(section).second) read_checked(section, nullptr, "the weight");
  }
}

MappedFile Container::checked_copy(const Section& section, std::string_view what) {
  require_inside(section);
  const std::shared_ptr<void> memory = allocate_bytes(section.size);
  read_checked(section, static_cast<char*>(memory.get()), what);
  checked_.insert(section);
  return {{static_cast<const char*>(memory.get()), section.size}, memory};
}

void Container::require_inside(const Section& section) const {
  const size_t size = file_.size();
  if (section.offset > size || section.size > size - section.offset || section.offset % buffer_alignment != 0)
    fail_as_damaged("a section is not aligned, or lies outside the file");
}

// Piece by piece, so that the checksum finds the bytes in the cache.
void Container::read_checked(const Section& section, char* target, std::string_view what) const {
  constexpr size_t piece_bytes = size_t{256} << 10;
  const std::shared_ptr<void> scratch = target == nullptr ? allocate_bytes(piece_bytes) : nullptr;
  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> hash(XXH3_createState(), XXH3_freeState);
  if (!hash) throw std::bad_alloc();
  XXH3_64bits_reset(hash.get());
  for (size_t done = 0; done < section.size; done += piece_bytes) {
    const std::span piece(target != nullptr ? target + done : static_cast<char*>(scratch.get()),
                          std::min<size_t>(piece_bytes, section.size - done));
    file_.read(section.offset + done, piece);
    XXH3_64bits_update(hash.get(), piece.data(), piece.size());
  }
  if (XXH3_64bits_digest(hash.get()) != section.checksum)
    fail_as_damaged(fmt::format("{} at offset {} does not match its checksum", what, section.offset));
}

}  // namespace graphmill::store
