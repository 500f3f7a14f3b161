// PNG and JPEG images, and decoding of 24-bit BMP and binary PPM to three channels.
#pragma once

#include "base/tensor.h"

namespace graphmill {

struct JpegOptions {
  // The fast integer transform is TensorFlow's default, and the accurate one that of most other programs.
  bool has_fast_transform = false;
  bool has_fancy_upscaling = true;
  // The image shrinks by 1, 2, 4 or 8.
  int ratio = 1;
};

// Gives uint8 [height, width, channels]. `channels` is 1 (grey), 2 (with alpha), 3 (RGB), 4 (with alpha) or 0
// for the image's own; a JPEG has no alpha. Fails on a damaged image, and on one of more than 2^28 pixels.
// `exif`, unless null, gets the image's EXIF data from its TIFF header on, if it has any.
Tensor decode_image(std::string_view bytes, int channels, const JpegOptions& jpeg = {},
                    std::string* exif = nullptr);

// What stands before EXIF data in a JPEG.
constexpr std::string_view exif_mark{"Exif\0\0", 6};

// From uint8 [height, width, channels], with one to four channels.
std::string encode_png(const TensorView& image);

}  // namespace graphmill
