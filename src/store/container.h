// The outer layer of a .gmill file: a header, sections of plain bytes, and the two parts' metadata.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "base/draft_file.h"
#include "base/files.h"

namespace graphmill::store {

struct Section {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
  std::uint64_t checksum = 0;
};

// True for a file that is cut off inside the signature too.
bool has_signature(std::string_view bytes);
[[noreturn]] void fail_as_damaged(std::string_view cause);

class ContainerWriter {
 public:
  explicit ContainerWriter(const std::string& path);

  // Gives the section's number. Equal bytes are stored once.
  int add(std::string_view bytes);
  // No section may be added after this.
  const std::vector<Section>& close_sections();
  // `targeted` is empty for a file without a target part. Gives the file's size.
  std::uint64_t finish(std::string_view portable, std::string_view targeted);

 private:
  Section append(std::string_view bytes, size_t alignment);
  void write(std::string_view bytes);

  DraftFile file_;
  std::string unwritten_;
  std::uint64_t size_ = 0;
  std::vector<Section> sections_;
  std::map<std::pair<std::uint64_t, std::uint64_t>, int> by_content_;
  std::vector<std::pair<int, std::string>> small_sections_;
};

class Container {
 public:
  // Checks the header and the metadata's checksums, and says whether a bad file is cut off, damaged or newer.
  explicit Container(MappedFile file);

  std::string_view portable() const { return portable_; }
  // Unset unless there is a target part, for this build and instruction set.
  std::optional<std::string_view> targeted() const { return targeted_; }
  // At buffer_alignment. Nothing is read.
  std::string_view bytes_of(const Section& section) const;
  // `what` is for the error.
  std::string_view checked_bytes_of(const Section& section, std::string_view what) const;
  const std::shared_ptr<const void>& owner() const { return file_.owner; }

 private:
  MappedFile file_;
  std::string_view portable_;
  std::optional<std::string_view> targeted_;
};

}  // namespace graphmill::store
