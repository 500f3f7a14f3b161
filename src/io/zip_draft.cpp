#include "io/zip_draft.h"

#include <algorithm>

#include "base/error.h"

namespace graphmill {

ZipDraft::ZipDraft(const std::string& path) : file_(path) {
  zip_error_init(&error_);
  const auto callback = [](void* self, void* data, zip_uint64_t length, zip_source_cmd_t command) {
    auto& draft = *static_cast<ZipDraft*>(self);
    try {
      return draft.serve(command, data, length);
    } catch (...) {
      draft.failure_ = std::current_exception();
      zip_error_set(&draft.error_, ZIP_ER_WRITE, 0);
      return zip_int64_t{-1};
    }
  };
  zip_source_t* source = zip_source_function_create(callback, this, nullptr);
  if (source != nullptr) archive_ = zip_open_from_source(source, ZIP_TRUNCATE, nullptr);
  if (archive_ != nullptr) return;
  zip_source_free(source);
  throw std::bad_alloc();
}

ZipDraft::~ZipDraft() {
  zip_discard(archive_);
}

void ZipDraft::publish() {
  if (zip_close(archive_) != 0) {
    if (failure_) std::rethrow_exception(failure_);
    fail(ErrorKind::io, "cannot pack: {}", zip_strerror(archive_));
  }
  // Closing has freed it.
  archive_ = nullptr;
  file_.publish();
}

// To libzip, the earlier contents are empty.
zip_int64_t ZipDraft::serve(zip_source_cmd_t command, void* data, zip_uint64_t length) {
  switch (command) {
    case ZIP_SOURCE_SUPPORTS:
      return ZIP_SOURCE_SUPPORTS_WRITABLE;
    case ZIP_SOURCE_STAT:
      static_cast<zip_stat_t*>(data)->valid = ZIP_STAT_SIZE;
      static_cast<zip_stat_t*>(data)->size = 0;
      return sizeof(zip_stat_t);
    case ZIP_SOURCE_ERROR:
      return zip_error_to_data(&error_, data, length);
    case ZIP_SOURCE_WRITE:
      file_.write({static_cast<const char*>(data), length});
      offset_ += length;
      size_ = std::max(size_, offset_);
      return static_cast<zip_int64_t>(length);
    case ZIP_SOURCE_SEEK_WRITE: {
      const zip_int64_t offset = zip_source_seek_compute_offset(offset_, size_, data, length, &error_);
      if (offset < 0) return -1;
      offset_ = offset;
      file_.seek(offset_);
      return 0;
    }
    case ZIP_SOURCE_TELL_WRITE:
      return static_cast<zip_int64_t>(offset_);
    default:
      return 0;
  }
}

}  // namespace graphmill
