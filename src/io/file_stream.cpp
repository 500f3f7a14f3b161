#include "io/file_stream.h"

#include <zlib.h>

#include "base/error.h"

namespace graphmill {
namespace {

constexpr size_t block_bytes = size_t{1} << 16;
constexpr size_t max_inflated_record_bytes = size_t{1} << 30;

}  // namespace

struct FileStream::Inflater {
  explicit Inflater(bool is_gzip) {
    if (inflateInit2(&stream, MAX_WBITS + (is_gzip ? 16 : 0)) != Z_OK)
      fail(ErrorKind::limit, "out of memory for inflating");
  }
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater() { inflateEnd(&stream); }

  z_stream stream{};
  std::string input;
  // A file may hold several compressed members, and may end only between them.
  bool is_inside_member = false;
};

FileStream::FileStream(const std::string& path, std::string_view compression)
    : file_(path), file_bytes_(std::ssize(file_)), block_(block_bytes, '\0') {
  if (compression == "GZIP" || compression == "ZLIB") {
    inflater_ = std::make_unique<Inflater>(compression == "GZIP");
    inflater_->input.resize(block_bytes);
  } else if (!compression.empty()) {
    fail(ErrorKind::unsupported, "the compression '{}' is not supported; GZIP and ZLIB are", compression);
  }
}

FileStream::~FileStream() = default;

void FileStream::skip_to(std::int64_t offset) {
  if (!inflater_ && offset - offset_ > std::ssize(unread_) && offset <= file_bytes_) {
    next_block_ = offset;
    unread_ = {};
    offset_ = offset;
  }
  read_to(offset);
}

void FileStream::read_to(std::int64_t offset) {
  while (offset_ < offset && refill()) take(offset - offset_);
  if (offset_ != offset) fail(ErrorKind::io, "the file ends before offset {}", offset);
}

std::int64_t FileStream::skip_to_end() {
  if (!inflater_) skip_to(file_bytes_);
  while (refill()) take(block_bytes);
  return offset_;
}

std::string FileStream::read(std::uint64_t count) {
  check_record_size(count);
  std::string bytes;
  while (bytes.size() < count && refill()) bytes += take(count - bytes.size());
  return bytes;
}

std::string FileStream::read_line() {
  std::string line;
  while (!line.ends_with('\n') && refill()) {
    const std::string_view more = take(std::min(unread_.find('\n'), unread_.size()) + 1);
    check_record_size(line.size() + more.size());
    line += more;
  }
  return line;
}

void FileStream::check_record_size(std::uint64_t bytes) const {
  if (inflater_ && bytes > max_inflated_record_bytes) {
    fail(ErrorKind::limit, "the record around offset {} unpacks to more than the limit of {} GiB", offset_,
         max_inflated_record_bytes >> 30);
  }
}

bool FileStream::refill() {
  if (!unread_.empty()) return true;
  unread_ = inflater_ ? inflate_block() : read_block(block_);
  checksum_.add(unread_);
  return !unread_.empty();
}

std::string_view FileStream::take(std::uint64_t maximum) {
  const std::string_view taken = unread_.substr(0, maximum);
  unread_.remove_prefix(taken.size());
  offset_ += std::ssize(taken);
  return taken;
}

std::string_view FileStream::read_block(std::string& block) {
  const size_t count = std::min<size_t>(block.size(), file_bytes_ - next_block_);
  if (count > 0) file_.read(next_block_, {block.data(), count});
  next_block_ += static_cast<std::int64_t>(count);
  return {block.data(), count};
}

std::string_view FileStream::inflate_block() {
  z_stream& stream = inflater_->stream;
  stream.next_out = reinterpret_cast<Bytef*>(block_.data());
  stream.avail_out = block_bytes;
  while (stream.avail_out == block_bytes) {
    if (stream.avail_in == 0) {
      stream.avail_in = read_block(inflater_->input).size();
      stream.next_in = reinterpret_cast<Bytef*>(inflater_->input.data());
    }
    if (stream.avail_in == 0 && !inflater_->is_inside_member) break;
    const int status = inflate(&stream, Z_NO_FLUSH);
    inflater_->is_inside_member = status != Z_STREAM_END;
    if (status == Z_STREAM_END) {
      inflateReset(&stream);
    } else if (status != Z_OK) {
      fail(ErrorKind::io, "the compressed data is damaged after offset {}: {}", offset_,
           stream.msg != nullptr ? stream.msg : "it is cut off");
    }
  }
  return {block_.data(), block_bytes - stream.avail_out};
}

}  // namespace graphmill
