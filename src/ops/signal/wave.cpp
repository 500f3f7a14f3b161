#include "ops/signal/wave.h"

#include <algorithm>
#include <cstring>

#include "ir/kernel_context.h"
#include "ir/op_rules.h"
#include "ops/common/size_rules.h"

namespace graphmill {
namespace {

template <typename Number>
Number number_at(std::string_view bytes, size_t offset) {
  if (offset + sizeof(Number) > bytes.size()) fail(ErrorKind::bad_input, "the WAV file is cut short");
  Number number;
  std::memcpy(&number, bytes.data() + offset, sizeof(Number));
  return number;
}

// A chunk has a name and a size of four bytes each, and is padded to an even length.
std::string_view chunk_named(std::string_view file, std::string_view name) {
  if (file.size() < 12 || !file.starts_with("RIFF") || file.substr(8, 4) != "WAVE")
    fail(ErrorKind::bad_input, "the string is not a WAV file");
  for (size_t offset = 12; offset < file.size();) {
    const size_t size = number_at<std::uint32_t>(file, offset + 4);
    if (size > file.size() - offset - 8) fail(ErrorKind::bad_input, "the WAV file is cut short");
    if (file.substr(offset, 4) == name) return file.substr(offset + 8, size);
    offset += 8 + size + (size % 2);
  }
  fail(ErrorKind::bad_input, "the WAV file has no '{}' chunk", name);
}

void infer_decode_wave(TypeContext& context) {
  const auto& [samples, channels] = context.attributes<DecodeWaveAttributes>();
  require_element(context.input(0), ElementType::string, "the file");
  require_element_count(context.input(0), 1, "the file");
  const auto size = [](int64_t wanted) { return wanted == -1 ? Dim::unknown() : Dim(wanted); };
  context.add_output(checked_type(ElementType::float32, Dims{size(samples), size(channels)}));
  context.add_output({ElementType::int32, Dims{}});
}

void run_decode_wave(KernelContext& context) {
  const auto& wanted = context.attributes<DecodeWaveAttributes>();
  const std::string_view format = chunk_named(context.input(0).string_at(0), "fmt ");
  const std::string_view data = chunk_named(context.input(0).string_at(0), "data");
  const int64_t channels = number_at<std::uint16_t>(format, 2);
  if (number_at<std::uint16_t>(format, 0) != 1 || number_at<std::uint16_t>(format, 14) != 16 || channels == 0)
    fail(ErrorKind::unsupported, "only WAV files with channels of 16-bit integers are supported");
  const int64_t samples = std::ssize(data) / (2 * channels);
  const Shape shape{wanted.samples == -1 ? samples : wanted.samples,
                    wanted.channels == -1 ? channels : wanted.channels};
  const bool is_allocated = wanted.samples != -1 && wanted.channels != -1;
  auto* audio = (is_allocated ? context.output() : context.allocate_output(0, shape)).as<float>();
  for (int64_t sample = 0; sample < shape[0]; ++sample) {
    for (int64_t channel = 0; channel < shape[1]; ++channel) {
      const int64_t index = (sample * channels) + std::min(channel, channels - 1);
      *audio++ = sample < samples ? number_at<std::int16_t>(data, 2 * index) / 32768.0F : 0;
    }
  }
  *context.output(1).as<int32_t>() = number_at<int32_t>(format, 4);
}

}  // namespace

const Op ops::decode_wave = {
    .name = "DecodeWave",
    .summary = "A 16-bit WAV file as float32[samples, channels] from -1 to 1, and its int32 sample rate.",
    .inputs = "bytes",
    .default_attributes = defaults_of<DecodeWaveAttributes>,
    .infer = infer_decode_wave,
    .kernel = run_decode_wave,
    .axes = rules::opaque};

void register_wave_ops(OpList& list) {
  list.push_back(&ops::decode_wave);
}

}  // namespace graphmill
