// Datasets whose elements are the records of files.
#include <absl/functional/function_ref.h>

#include "base/error_context.h"
#include "base/run_budget.h"
#include "io/tfrecord_reader.h"
#include "ops/data/archive.h"
#include "ops/data/fingerprint.h"

namespace graphmill {
namespace data {
namespace {

// A record that cannot be read stays the next one, so damage never looks like the end of the data.
class FileCursor : public Cursor {
 public:
  FileCursor(Dataset& dataset, Pipeline& pipeline) : paths_(dataset.inputs[0]), pipeline_(pipeline) {
    const Tensor& compression = dataset.inputs[1];
    if (paths_.type != ElementType::string || compression.type != ElementType::string ||
        compression.size() != 1)
      fail(ErrorKind::bad_model, "the paths and the compression of a {} must be strings", dataset.op->name);
    compression_ = compression.string_at(0);
  }

  bool next(Element& element) final {
    for (; file_index_ < paths_.size(); ++file_index_) {
      std::unique_ptr<FileStream> file = std::move(file_);
      std::optional<std::string> record = read_from(file);
      const std::uint64_t fingerprint = file->fingerprint();
      if (fingerprint != fingerprint_) pipeline_.files_read += fingerprint;
      offset_ = record ? file->offset() : 0;
      fingerprint_ = record ? fingerprint : 0;
      if (!record) continue;
      file_ = std::move(file);
      std::vector<std::string> strings;
      strings.push_back(std::move(*record));
      element = {Tensor::from_strings({}, std::move(strings))};
      return true;
    }
    return false;
  }

  void transfer(Archive& archive) final {
    transfer_place(archive);
    archive.number(fingerprint_);
    if (!archive.is_restoring() || offset_ == 0) return;
    reopen([&] { file_ = open_at_offset(); });
    if (file_->fingerprint() != fingerprint_) fail_as_changed(fmt::format("'{}' has another size", path_));
  }

  // All that this version tells of the file is that a record ended at the offset.
  void transfer_version_1(Archive& archive) final {
    transfer_place(archive);
    if (!archive.is_restoring() || offset_ == 0) return;
    const int64_t stored = std::exchange(offset_, 0);
    reopen([&] {
      file_ = open_at_offset();
      for (int64_t record = 0; file_->offset() < stored && read_record(*file_); ++record)
        pipeline_.poll_now_and_then(record);
    });
    offset_ = file_->offset();
    fingerprint_ = file_->fingerprint();
    if (offset_ != stored) fail_as_changed(fmt::format("no record of '{}' ends at offset {}", path_, stored));
  }

 protected:
  std::unique_ptr<FileStream> open() const { return std::make_unique<FileStream>(path_, compression_); }
  // Called when a file is opened. Gives the offset of its first record.
  virtual int64_t begin(int64_t /*file_index*/) { return 0; }
  virtual std::optional<std::string> read_record(FileStream& file) = 0;

 private:
  void transfer_place(Archive& archive) {
    archive.count(file_index_, paths_.size());
    archive.count(offset_);
    archive.require(offset_ == 0 || file_index_ < paths_.size());
  }

  static void reopen(absl::FunctionRef<void()> open_file) {
    try {
      open_file();
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::io) throw;
      fail_as_changed(error.what());
    }
  }

  // Opens the file if it is null. One that has only been touched or added to can be read on when opened
  // again.
  std::optional<std::string> read_from(std::unique_ptr<FileStream>& file) {
    try {
      if (file) return read_record(*file);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::io) rethrow_in(path_);
    }
    file = open_at_offset();
    return with_context(path_, [&] { return read_record(*file); });
  }

  // An offset is the start of a record only after the same bytes as before.
  std::unique_ptr<FileStream> open_at_offset() {
    path_ = pipeline_.locate(std::string(paths_.string_at(file_index_)));
    return with_context(path_, [&] {
      std::unique_ptr<FileStream> file = open();
      file->skip_to(std::max<int64_t>(begin(file_index_), 0));
      if (offset_ == 0) return file;
      file->read_to(offset_);
      if (static_cast<std::uint32_t>(file->fingerprint() ^ fingerprint_) != 0)
        fail(ErrorKind::io, "has other contents than those that were read from it");
      return file;
    });
  }

  const Tensor& paths_;
  Pipeline& pipeline_;
  std::string compression_;
  int64_t file_index_ = 0;
  int64_t offset_ = 0;
  // The file's, as it was at the offset.
  std::uint64_t fingerprint_ = 0;
  std::string path_;
  std::unique_ptr<FileStream> file_;
};

class TfrecordCursor final : public FileCursor {
 public:
  TfrecordCursor(Dataset& dataset, Pipeline& pipeline) : FileCursor(dataset, pipeline) {
    if (dataset.inputs.size() < 3) return;
    offsets_ = &dataset.inputs[2];
    if (!is_integer(offsets_->type) || offsets_->size() != dataset.inputs[0].size())
      fail(ErrorKind::bad_model, "a TFRecordDataset needs one integer offset for each file");
  }

 private:
  int64_t begin(int64_t file_index) override {
    return offsets_ != nullptr ? offsets_->integer_at(file_index) : 0;
  }
  std::optional<std::string> read_record(FileStream& file) override { return read_tfrecord(file); }

  const Tensor* offsets_ = nullptr;
};

// As in TensorFlow, every carriage return is dropped, and a byte order mark stays.
class LineCursor final : public FileCursor {
 public:
  using FileCursor::FileCursor;

 private:
  std::optional<std::string> read_record(FileStream& file) override {
    std::string line = file.read_line();
    std::erase(line, '\r');
    if (line.empty()) return std::nullopt;
    if (line.ends_with('\n')) line.pop_back();
    return line;
  }
};

class FixedLengthCursor final : public FileCursor {
 public:
  FixedLengthCursor(Dataset& dataset, Pipeline& pipeline)
      : FileCursor(dataset, pipeline),
        header_(dataset.integer_at(2, "the header size", 0)),
        record_(dataset.integer_at(3, "the record size", 1)),
        footer_(dataset.integer_at(4, "the footer size", 0)) {}

 private:
  int64_t begin(int64_t /*file_index*/) override {
    const int64_t size = open()->skip_to_end();
    end_ = size - footer_;
    if (end_ < header_ || (end_ - header_) % record_ != 0) {
      fail(ErrorKind::io, "{} bytes are not a header of {}, whole records of {} and a footer of {}", size,
           header_, record_, footer_);
    }
    return header_;
  }

  std::optional<std::string> read_record(FileStream& file) override {
    const int64_t offset = file.offset();
    if (offset >= end_) return std::nullopt;
    std::string record = file.read(record_);
    if (std::ssize(record) < record_) fail(ErrorKind::io, "the record at offset {} is cut off", offset);
    return record;
  }

  int64_t header_;
  int64_t record_;
  int64_t footer_;
  int64_t end_ = 0;
};

}  // namespace
}  // namespace data

using data::dataset_op;

constinit const Op ops::tfrecord_dataset = dataset_op<tfrecord_dataset, data::TfrecordCursor>(
    {.name = "TFRecordDataset",
     .summary = "A dataset of the records in TFRecord files.",
     .inputs = "paths, compression, offsets?",
     .path_input = 0});
constinit const Op ops::text_line_dataset =
    dataset_op<text_line_dataset, data::LineCursor>({.name = "TextLineDataset",
                                                     .summary = "A dataset of the files' lines.",
                                                     .inputs = "paths, compression",
                                                     .path_input = 0});
constinit const Op ops::fixed_length_dataset = dataset_op<fixed_length_dataset, data::FixedLengthCursor>(
    {.name = "FixedLengthDataset",
     .summary = "A dataset of the files' equally long records.",
     .inputs = "paths, compression, header_bytes, record_bytes, footer_bytes",
     .path_input = 0});

}  // namespace graphmill
