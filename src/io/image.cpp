// libpng and libjpeg leave through longjmp on an error, so whatever has a destructor is a member of a
// decoder.
#include "io/image.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_split.h>
#include <png.h>
#include <sys/mman.h>
#include <turbojpeg.h>

#include <csetjmp>
#include <cstdio>
#include <cstring>
// Each needs the ones before it.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "base/error.h"
#include "base/files/descriptor.h"

namespace graphmill {
namespace {

constexpr int64_t max_pixels = int64_t{1} << 28;
// Each scan of a progressive JPEG may take a few bytes, yet visits every pixel. Encoders write about ten.
constexpr int max_scans = 100;

void require_size(int64_t height, int64_t width) {
  if (height * width > max_pixels)
    fail(ErrorKind::limit, "the image has {} by {} pixels, and the limit is 2^28", width, height);
}

std::string without_exif_mark(std::string_view exif) {
  return std::string(exif.substr(exif.starts_with(exif_mark) ? exif_mark.size() : 0));
}

// ImageMagick's text for a profile: a line with its name, one with its length, and then its bytes in
// hexadecimal.
std::string profile_in(const char* text) {
  const std::vector<std::string> parts =
      absl::StrSplit(absl::StripLeadingAsciiWhitespace(text), absl::MaxSplits('\n', 2));
  std::string digits = parts.back();
  std::erase_if(digits, [](char character) { return !absl::ascii_isxdigit(character); });
  return absl::HexStringToBytes(digits);
}

class PngDecoder {
 public:
  explicit PngDecoder(std::string_view bytes) : rest_(bytes) {
    if (info_ == nullptr) fail(ErrorKind::limit, "out of memory for a PNG image");
  }
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;
  ~PngDecoder() { png_destroy_read_struct(&png_, &info_, nullptr); }

  Tensor decode(int channels, std::string* exif) {
    if (setjmp(png_jmpbuf(png_)) != 0) fail(ErrorKind::bad_input, "the PNG image is damaged: {}", complaint_);
    png_set_read_fn(png_, this, read);
    // Text is inflated and kept, and no pixel depends on it.
    constexpr int max_texts = 64;
    png_set_chunk_cache_max(png_, max_texts);
    if (exif == nullptr)
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER,
                                  reinterpret_cast<png_const_bytep>("zTXt\0iTXt"), 2);
    png_read_info(png_, info_);
    const int64_t height = png_get_image_height(png_, info_);
    const int64_t width = png_get_image_width(png_, info_);
    require_size(height, width);
    convert_to(channels != 0 ? channels : own_channels());
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    image_ = Tensor::uninitialised(ElementType::uint8, {height, width, png_get_channels(png_, info_)});
    const size_t row_bytes = image_.bytes() / height;
    GRAPHMILL_ASSERT(row_bytes == png_get_rowbytes(png_, info_));
    for (int64_t row = 0; row < passes * height; ++row)
      png_read_row(png_, image_.as<png_byte>() + (row % height * row_bytes), nullptr);
    png_read_end(png_, exif != nullptr ? info_ : nullptr);
    if (exif != nullptr) *exif = find_exif();
    return image_;
  }

 private:
  // Before PNG had a chunk for it, it went into a text.
  std::string find_exif() const {
    png_uint_32 size = 0;
    png_bytep chunk = nullptr;
    if (png_get_eXIf_1(png_, info_, &size, &chunk) != 0) return {reinterpret_cast<const char*>(chunk), size};
    png_textp texts = nullptr;
    const int count = png_get_text(png_, info_, &texts, nullptr);
    for (const png_text& text : std::span(texts, count)) {
      const std::string_view key = text.key;
      if (key == "Raw profile type exif" || key == "Raw profile type APP1")
        return without_exif_mark(profile_in(text.text));
    }
    return {};
  }

  static void read(png_structp png, png_bytep target, size_t count) {
    std::string_view& rest = static_cast<PngDecoder*>(png_get_io_ptr(png))->rest_;
    if (count > rest.size()) png_error(png, "it is cut off");
    std::memcpy(target, rest.data(), count);
    rest.remove_prefix(count);
  }

  static void complain(png_structp png, png_const_charp message) {
    static_cast<PngDecoder*>(png_get_error_ptr(png))->complaint_ = message;
    png_longjmp(png, 1);
  }

  bool has_transparent_colours() const { return png_get_valid(png_, info_, PNG_INFO_tRNS) != 0; }

  int own_channels() const {
    if (png_get_color_type(png_, info_) != PNG_COLOR_TYPE_PALETTE) return png_get_channels(png_, info_);
    return has_transparent_colours() ? 4 : 3;
  }

  void convert_to(int channels) {
    const int type = png_get_color_type(png_, info_);
    png_set_expand(png_);
    png_set_strip_16(png_);
    if (channels % 2 == 1) {
      png_set_strip_alpha(png_);
    } else if ((type & PNG_COLOR_MASK_ALPHA) == 0 && !has_transparent_colours()) {
      png_set_add_alpha(png_, 0xffff, PNG_FILLER_AFTER);
    }
    const bool has_colour = (type & PNG_COLOR_MASK_COLOR) != 0;
    if (has_colour && channels < 3) png_set_rgb_to_gray(png_, PNG_ERROR_ACTION_NONE, 0.299, 0.587);
    if (!has_colour && channels >= 3) png_set_gray_to_rgb(png_);
  }

  std::string_view rest_;
  std::string complaint_;
  Tensor image_;
  png_structp png_ = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, complain,
                                            [](png_structp /*png*/, png_const_charp /*warning*/) {});
  png_infop info_ = png_create_info_struct(png_);
};

// The library leaves CMYK as it is. Adobe's files store the inks inverted.
Tensor light_from_inks(const Tensor& inks, bool are_inverted, bool is_grey) {
  Tensor image = Tensor::uninitialised(ElementType::uint8, {inks.shape[0], inks.shape[1], is_grey ? 1 : 3});
  uint8_t* target = image.as<uint8_t>();
  for (int64_t first = 0; first < inks.size(); first += 4) {
    const uint8_t* pixel = inks.as<uint8_t>() + first;
    const auto unabsorbed = [&](int ink) { return are_inverted ? pixel[ink] : 255 - pixel[ink]; };
    const auto light = [&](int ink) { return unabsorbed(ink) * unabsorbed(3) / 255; };
    if (is_grey) {
      *target++ = ((299 * light(0)) + (587 * light(1)) + (114 * light(2)) + 500) / 1000;
    } else {
      for (int ink = 0; ink < 3; ++ink) *target++ = light(ink);
    }
  }
  return image;
}

class JpegDecoder {
 public:
  JpegDecoder() {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = complain;
    // The library would make up the rest of an image that is cut off.
    errors_.emit_message = [](j_common_ptr jpeg, int /*level*/) {
      if (jpeg->err->msg_code == JWRN_JPEG_EOF) complain(jpeg);
    };
  }
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;
  ~JpegDecoder() { jpeg_destroy_decompress(&jpeg_); }

  Tensor decode(std::string_view bytes, int channels, const JpegOptions& options, std::string* exif) {
    if (setjmp(way_out_) != 0) fail(ErrorKind::bad_input, "the JPEG image cannot be read: {}", +complaint_);
    jpeg_create_decompress(&jpeg_);
    jpeg_.progress = &progress_;
    jpeg_mem_src(&jpeg_, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
    if (exif != nullptr) jpeg_save_markers(&jpeg_, JPEG_APP0 + 1, 0xFFFF);
    jpeg_read_header(&jpeg_, TRUE);
    if (exif != nullptr) *exif = find_exif();
    require_size(jpeg_.image_height, jpeg_.image_width);
    const bool is_grey = (channels != 0 ? channels : jpeg_.num_components) == 1;
    const bool has_inks = jpeg_.jpeg_color_space == JCS_CMYK || jpeg_.jpeg_color_space == JCS_YCCK;
    jpeg_.out_color_space = is_grey ? JCS_GRAYSCALE : JCS_RGB;
    if (has_inks) jpeg_.out_color_space = JCS_CMYK;
    jpeg_.dct_method = options.has_fast_transform ? JDCT_IFAST : JDCT_ISLOW;
    jpeg_.do_fancy_upsampling = static_cast<boolean>(options.has_fancy_upscaling);
    jpeg_.scale_num = 1;
    jpeg_.scale_denom = options.ratio;
    jpeg_start_decompress(&jpeg_);
    image_ = Tensor::uninitialised(ElementType::uint8,
                                   {jpeg_.output_height, jpeg_.output_width, jpeg_.output_components});
    while (jpeg_.output_scanline < jpeg_.output_height) {
      JSAMPROW row = image_.as<JSAMPLE>() + (jpeg_.output_scanline * image_.shape[1] * image_.shape[2]);
      jpeg_read_scanlines(&jpeg_, &row, 1);
    }
    return has_inks ? light_from_inks(image_, jpeg_.saw_Adobe_marker != 0, is_grey) : image_;
  }

 private:
  // XMP data has the same marker.
  std::string find_exif() const {
    for (jpeg_saved_marker_ptr marker = jpeg_.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view segment(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (segment.starts_with(exif_mark)) return without_exif_mark(segment);
    }
    return {};
  }

  static void limit_scans(j_common_ptr jpeg) {
    auto& decoder = *static_cast<JpegDecoder*>(jpeg->client_data);
    if (decoder.jpeg_.input_scan_number <= max_scans) return;
    std::snprintf(decoder.complaint_, sizeof complaint_, "it has more than the limit of %d scans", max_scans);
    std::longjmp(decoder.way_out_, 1);
  }

  static void complain(j_common_ptr jpeg) {
    auto& decoder = *static_cast<JpegDecoder*>(jpeg->client_data);
    jpeg->err->format_message(jpeg, decoder.complaint_);
    std::longjmp(decoder.way_out_, 1);
  }

  jpeg_decompress_struct jpeg_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{.progress_monitor = limit_scans};
  std::jmp_buf way_out_{};
  char complaint_[JMSG_LENGTH_MAX]{};
  Tensor image_;
};

// TurboJPEG reads BMP and PPM, but only from a path. It holds no more pixels than the file has.
Tensor decode_plain_rows(std::string_view bytes) {
  const Descriptor file(memfd_create("image", MFD_CLOEXEC));
  if (!file) fail_with_errno("hold the image in memory");
  file.write_all(bytes);
  int width = 0;
  int height = 0;
  int format = TJPF_RGB;
  const std::unique_ptr<unsigned char, decltype(&tjFree)> pixels(
      tjLoadImage(fmt::format("/proc/self/fd/{}", file.number()).c_str(), &width, 1, &height, &format, 0),
      tjFree);
  if (pixels == nullptr) fail(ErrorKind::bad_input, "the image is damaged: {}", tjGetErrorStr2(nullptr));
  require_size(height, width);
  Tensor image = Tensor::uninitialised(ElementType::uint8, {height, width, 3});
  std::memcpy(image.data, pixels.get(), image.bytes());
  return image;
}

Tensor decode_bitmap(std::string_view bytes) {
  // TensorFlow ignores a palette and other programs apply it, so no answer would suit all models.
  constexpr size_t depth_offset = 28;
  if (bytes.size() <= depth_offset || bytes[depth_offset] != 24)
    fail(ErrorKind::bad_input, "a BMP image must have 24 bits a pixel");
  return decode_plain_rows(bytes);
}

}  // namespace

Tensor decode_image(std::string_view bytes, int channels, const JpegOptions& jpeg, std::string* exif) {
  if (channels < 0 || channels > 4) fail(ErrorKind::bad_input, "an image cannot have {} channels", channels);
  if (bytes.starts_with("\x89PNG")) return PngDecoder(bytes).decode(channels, exif);
  if (channels == 3 && bytes.starts_with("BM")) return decode_bitmap(bytes);
  if (channels == 3 && bytes.starts_with("P6")) return decode_plain_rows(bytes);
  if (!bytes.starts_with("\xff\xd8\xff")) fail(ErrorKind::bad_input, "the image is neither PNG nor JPEG");
  if (channels == 2 || channels == 4)
    fail(ErrorKind::bad_input, "a JPEG image has 1 or 3 channels, not {}", channels);
  return JpegDecoder().decode(bytes, channels, jpeg, exif);
}

std::string encode_png(const TensorView& image) {
  if (image.type != ElementType::uint8 || image.rank() != 3 || image.size() == 0 || image.shape[2] > 4) {
    fail(ErrorKind::bad_input, "{}{} is not a uint8 image with one to four channels", name_of(image.type),
         to_string(image.shape));
  }
  require_size(image.shape[0], image.shape[1]);
  constexpr png_uint_32 formats[] = {PNG_FORMAT_GRAY, PNG_FORMAT_GA, PNG_FORMAT_RGB, PNG_FORMAT_RGBA};
  png_image png{};
  png.version = PNG_IMAGE_VERSION;
  png.height = image.shape[0];
  png.width = image.shape[1];
  png.format = formats[image.shape[2] - 1];
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(png);
  std::string bytes(size, '\0');
  if (png_image_write_to_memory(&png, bytes.data(), &size, 0, image.data, 0, nullptr) == 0)
    fail(ErrorKind::bad_input, "the image cannot be encoded: {}", +png.message);
  bytes.resize(size);
  return bytes;
}

}  // namespace graphmill
