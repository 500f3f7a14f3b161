// A zip archive that libzip writes straight into a DraftFile, with no copy in memory.
#pragma once

#include <zip.h>

#include <exception>

#include "base/files/draft_file.h"

namespace graphmill {

class ZipDraft {
 public:
  explicit ZipDraft(const std::string& path);
  ZipDraft(const ZipDraft&) = delete;
  ZipDraft& operator=(const ZipDraft&) = delete;
  ~ZipDraft();

  zip_t* archive() const { return archive_; }
  // Reads the members' sources, and writes the file.
  void publish();

 private:
  zip_int64_t serve(zip_source_cmd_t command, void* data, zip_uint64_t length);

  DraftFile file_;
  zip_uint64_t offset_ = 0;
  zip_uint64_t size_ = 0;
  zip_error_t error_{};
  // An exception must not cross libzip.
  std::exception_ptr failure_;
  zip_t* archive_ = nullptr;
};

}  // namespace graphmill
