#include "ops/image/image.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "base/pacer.h"
#include "base/run_budget.h"
#include "ir/op_rules.h"
#include "ops/common/loops.h"
#include "ops/common/size_rules.h"

namespace graphmill {
namespace {

Dim size_on(const TensorType& type, int axis) {
  return type.shape ? type.dim(axis) : Dim::unknown();
}

// The type of `count` images like input 0, with the height and width that input `index` lists.
TensorType resampled_type(const TypeContext& context, const Dim& count, int index) {
  const TensorType& images = context.input(0);
  const std::optional<Dims> listed = index_list(context, index, "the size");
  require_length(listed, 2, "the size");
  const Dims size = listed.value_or(Dims(2, Dim::unknown()));
  for (const Dim& side : {size[0], size[1], size_on(images, 1), size_on(images, 2)}) {
    if (side.is_constant() && (side.value() < 1 || side.value() > largest_symbol_value))
      fail(ErrorKind::bad_model, "cannot resize {} to {}", to_string(images), to_string(size));
  }
  return checked_type(images.element, Dims{count, size[0], size[1], size_on(images, 3)});
}

// The input positions on one axis that make up one output position. None means outside the image.
struct Tap {
  int64_t position;
  float weight;
};
using Taps = absl::InlinedVector<Tap, 2>;

int64_t clamped(float position, int64_t size) {
  return std::clamp<int64_t>(static_cast<int64_t>(position), 0, size - 1);
}

Taps linear_taps(float position, int64_t size) {
  const float fraction = position - std::floor(position);
  return {{clamped(std::floor(position), size), 1 - fraction},
          {clamped(std::ceil(position), size), fraction}};
}

// One output row between two input rows, as linear interpolation has it. Leaves out pixels with other taps.
void blend_bilinearly(const float* image, int64_t width, int64_t channels, const Taps& rows,
                      const std::vector<Taps>& columns, float* result) {
  const float* upper = image + (rows[0].position * width * channels);
  const float* lower = image + (rows[1].position * width * channels);
  const std::array heights = {rows[0].weight, rows[1].weight};
  for (const Taps& taps : columns) {
    if (taps.size() == 2) {
      const int64_t left = taps[0].position * channels;
      const int64_t right = taps[1].position * channels;
      const std::array weights = {heights[0] * taps[0].weight, heights[0] * taps[1].weight,
                                  heights[1] * taps[0].weight, heights[1] * taps[1].weight};
      for (int64_t channel = 0; channel < channels; ++channel) {
        result[channel] = 0.0F + (weights[0] * upper[left + channel]) +
                          (weights[1] * upper[right + channel]) + (weights[2] * lower[left + channel]) +
                          (weights[3] * lower[right + channel]);
      }
    }
    result += channels;
  }
}

// Writes output image `target` from input image `source`.
void resample(const KernelContext& context, int64_t source, int64_t target, const std::vector<Taps>& rows,
              const std::vector<Taps>& columns, float outside) {
  const TensorView& images = context.input(0);
  const int64_t channels = images.shape[3];
  const size_t pixel_bytes = channels * size_of(images.type);
  const auto pixel_at = [&](const Tap& row, const Tap& column) {
    const int64_t pixel = (((source * images.shape[1]) + row.position) * images.shape[2]) + column.position;
    return images.as<std::byte>() + (pixel * pixel_bytes);
  };
  check_run_time();
  std::byte* result =
      context.output().as<std::byte>() + (target * rows.size() * columns.size() * pixel_bytes);
  Pacer pacer;
  for (const Taps& row_taps : rows) {
    pacer.count(std::ssize(columns) * channels);
    const bool is_bilinear = row_taps.size() == 2;
    if (is_bilinear) {
      blend_bilinearly(reinterpret_cast<const float*>(pixel_at({}, {})), images.shape[2], channels, row_taps,
                       columns, reinterpret_cast<float*>(result));
    }
    for (const Taps& column_taps : columns) {
      const size_t tap_count = row_taps.size() * column_taps.size();
      if (tap_count == 1) {
        std::memcpy(result, pixel_at(row_taps[0], column_taps[0]), pixel_bytes);
      } else if (tap_count == 0) {
        std::fill_n(reinterpret_cast<float*>(result), channels, outside);
      }
      result += pixel_bytes;
    }
  }
}

// Checks boxes and a vector with an entry for each, and returns their number.
Dim count_boxes(const TensorType& boxes, const TensorType& entries, std::string_view what) {
  require_element(boxes, ElementType::float32, "the boxes");
  require_rank(boxes, 2, "the boxes");
  require_rank(entries, 1, what);
  require_equal(size_on(boxes, 1), 4, "the length of a box");
  return require_equal(size_on(entries, 0), size_on(boxes, 0), fmt::format("the number of {}", what));
}

void infer_crop_and_resize(TypeContext& context) {
  require_element(context.input(0), ElementType::float32, "the images");
  require_rank(context.input(0), 4, "the images");
  require_index_type(context.input(2), "the image indices");
  const Dim count = count_boxes(context.input(1), context.input(2), "the image indices");
  context.add_output(resampled_type(context, count, 3));
}

std::vector<Taps> cropping_taps(bool nearest, float begin, float end, int64_t from, int64_t to) {
  if (!std::isfinite(begin) || !std::isfinite(end)) fail(ErrorKind::bad_input, "a box is not finite");
  const auto last = static_cast<float>(from - 1);
  std::vector<Taps> taps(to);
  for (int64_t index = 0; index < to; ++index) {
    const float position =
        to > 1 ? (begin * last) + (index * ((end - begin) * last / (to - 1))) : 0.5F * (begin + end) * last;
    if (position >= 0 && position <= last)
      taps[index] = nearest ? Taps{{clamped(std::round(position), from), 1}} : linear_taps(position, from);
  }
  return taps;
}

// Calls body(image, box, rows, columns) for each box, which crops `images` to `crops`.
template <typename Body>
void for_each_box(const KernelContext& context, const Shape& images, const Shape& crops, const Body& body) {
  const bool nearest = context.attributes<CropAndResizeAttributes>().nearest;
  for (int64_t index = 0; index < crops[0]; ++index) {
    const float* box = context.input(1).as<float>() + (4 * index);
    const int64_t image = context.input(2).integer_at(index);
    if (image < 0 || image >= images[0])
      fail(ErrorKind::bad_input, "box {} lies in image {}, but there are {}", index, image, images[0]);
    body(image, index, cropping_taps(nearest, box[0], box[2], images[1], crops[1]),
         cropping_taps(nearest, box[1], box[3], images[2], crops[2]));
  }
}

void run_crop_and_resize(KernelContext& context) {
  const float outside = context.attributes<CropAndResizeAttributes>().outside;
  for_each_box(context, context.input(0).shape, context.output().shape,
               [&](int64_t image, int64_t box, const auto& rows, const auto& columns) {
                 resample(context, image, box, rows, columns, outside);
               });
}

// Sends the gradient of resampled images back along the taps.
class ImageGradient {
 public:
  explicit ImageGradient(const KernelContext& context)
      : gradient_(context, 0), output_(context.output()), sums_(output_.size()) {}

  void add(int64_t image, int64_t resampled, const std::vector<Taps>& rows,
           const std::vector<Taps>& columns) {
    const int64_t channels = output_.shape[3];
    const double* shares = gradient_.data() + (resampled * rows.size() * columns.size() * channels);
    Pacer pacer;
    for (size_t place = 0; place < rows.size() * columns.size(); ++place, shares += channels) {
      pacer.count(channels);
      for (const Tap& row : rows[place / columns.size()]) {
        for (const Tap& column : columns[place % columns.size()]) {
          const int64_t pixel =
              (((image * output_.shape[1]) + row.position) * output_.shape[2]) + column.position;
          add_scaled<double>(&sums_[pixel * channels], row.weight * column.weight, shares, channels);
        }
      }
    }
  }

  void store() const {
    convert_elements(ElementType::float64, sums_.data(), output_.type, output_.data, output_.size());
  }

 private:
  WideInput<double> gradient_;
  const TensorView& output_;
  std::vector<double> sums_;
};

void infer_crop_gradient(TypeContext& context) {
  const TensorType& gradient = context.input(0);
  require_float(gradient, "the gradient");
  require_rank(gradient, 4, "the gradient");
  require_index_type(context.input(2), "the image indices");
  require_equal(size_on(gradient, 0), count_boxes(context.input(1), context.input(2), "the image indices"),
                "the number of crops");
  const std::optional<Dims> listed = index_list(context, 3, "the images' shape");
  require_length(listed, 4, "the images' shape");
  const Dims shape = listed.value_or(Dims(4, Dim::unknown()));
  require_equal(size_on(gradient, 3), shape[3], "the gradient's channels");
  context.add_output(checked_type(gradient.element, shape));
}

void run_crop_gradient(KernelContext& context) {
  ImageGradient gradient(context);
  for_each_box(context, context.output().shape, context.input(0).shape,
               [&](const auto&... box) { gradient.add(box...); });
  gradient.store();
}

// Bilinear samples take four multiply-adds.
double crop_flops(const KernelContext& step, const TensorView& crops) {
  return step.attributes<CropAndResizeAttributes>().nearest ? 0 : 8 * rules::elements(crops);
}

}  // namespace

const Op ops::crop_and_resize = {
    .name = "CropAndResize",
    .summary = "Each box of its image, resampled to one size. A box is (y1, x1, y2, x2), from 0 to 1.",
    .inputs = "images[batch, height, width, channels], boxes[count, 4], image_indices[count], size[2]",
    .default_attributes = defaults_of<CropAndResizeAttributes>,
    .infer = infer_crop_and_resize,
    .kernel = run_crop_and_resize,
    .axes = rules::region_axes<3>,
    .flops = [](const KernelContext& step) { return crop_flops(step, step.output()); },
    .halves = Halves::as_given};

const Op ops::crop_and_resize_gradient = {
    .name = "CropAndResizeGradient",
    .summary = "The gradient of the images of a CropAndResize.",
    .inputs = "gradient, boxes[count, 4], image_indices[count], image_shape[4]",
    .default_attributes = defaults_of<CropAndResizeAttributes>,
    .infer = infer_crop_gradient,
    .kernel = run_crop_gradient,
    .axes = [](const InputAxis& from) { return from.axis == 3 ? rules::same_axes(from) : AxisLink(); },
    .flops = [](const KernelContext& step) { return crop_flops(step, step.input(0)); },
    .halves = Halves::as_given};

void register_image_ops(OpList& list) {
  list.insert(list.end(), {&ops::crop_and_resize, &ops::crop_and_resize_gradient});
}

}  // namespace graphmill
