#include "ops/image/image.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <queue>

#include "base/pacer.h"
#include "base/run_budget.h"
#include "ops/common/loops.h"
#include "ops/common/size_rules.h"
#include "ops/image/detection.h"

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
using Taps = absl::InlinedVector<Tap, 4>;

int64_t clamped(float position, int64_t size) {
  return std::clamp<int64_t>(static_cast<int64_t>(position), 0, size - 1);
}

Taps linear_taps(float position, int64_t size) {
  const float fraction = position - std::floor(position);
  return {{clamped(std::floor(position), size), 1 - fraction},
          {clamped(std::ceil(position), size), fraction}};
}

// With half-pixel centres the curve is Keys', and taps outside the image are left out.
Taps cubic_taps(float position, int64_t size, bool half_pixel_centres) {
  // TensorFlow reads the weights from a table.
  constexpr float table_steps = 1024;
  const float fraction = std::nearbyint((position - std::floor(position)) * table_steps) / table_steps;
  const double coefficient = half_pixel_centres ? -0.5 : -0.75;
  Taps taps;
  float total = 0;
  for (int step = -1; step <= 2; ++step) {
    const float source = std::floor(position) + step;
    if (half_pixel_centres && clamped(source, size) != source) continue;
    taps.push_back(
        {clamped(source, size), static_cast<float>(cubic_weight(coefficient, std::abs(step - fraction)))});
    total += taps.back().weight;
  }
  for (Tap& tap : taps) tap.weight /= total;
  return taps;
}

std::vector<Taps> resizing_taps(const ResizeImageAttributes& attributes, int64_t from, int64_t to) {
  const bool by_corners = attributes.align_corners && to > 1;
  const float scale = by_corners ? static_cast<float>(from - 1) / (to - 1) : static_cast<float>(from) / to;
  const float shift = attributes.half_pixel_centres ? 0.5F : 0;
  std::vector<Taps> taps(to);
  for (int64_t index = 0; index < to; ++index) {
    const float position = (index + shift) * scale;
    if (attributes.interpolation == Interpolation::nearest) {
      taps[index] = {{clamped(attributes.align_corners ? std::round(position) : position, from), 1}};
    } else if (attributes.interpolation == Interpolation::linear) {
      taps[index] = linear_taps(position - shift, from);
    } else {
      taps[index] = cubic_taps(position - shift, from, attributes.half_pixel_centres);
    }
  }
  return taps;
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
      } else if (!is_bilinear || column_taps.size() != 2) {
        auto* sums = reinterpret_cast<float*>(result);
        std::fill_n(sums, channels, tap_count == 0 ? outside : 0);
        for (const Tap& row : row_taps) {
          for (const Tap& column : column_taps) {
            const auto* pixel = reinterpret_cast<const float*>(pixel_at(row, column));
            const float weight = row.weight * column.weight;
            for (int64_t channel = 0; channel < channels; ++channel) sums[channel] += weight * pixel[channel];
          }
        }
      }
      result += pixel_bytes;
    }
  }
}

void infer_resize_image(TypeContext& context) {
  const auto& attributes = context.attributes<ResizeImageAttributes>();
  const TensorType& images = context.input(0);
  require_rank(images, 4, "the images");
  if (attributes.interpolation != Interpolation::nearest)
    require_element(images, ElementType::float32, "the images");
  if (attributes.align_corners && attributes.half_pixel_centres)
    fail(ErrorKind::bad_model, "corners cannot be aligned when pixels have half-pixel centres");
  context.add_output(resampled_type(context, size_on(images, 0), 1));
}

void run_resize_image(KernelContext& context) {
  const auto& attributes = context.attributes<ResizeImageAttributes>();
  const Shape& from = context.input(0).shape;
  // Weights of zero would turn an infinity into NaN.
  if (attributes.interpolation == Interpolation::linear && from == context.output().shape) {
    std::copy_n(context.input(0).as<float>(), context.output().size(), context.output().as<float>());
    return;
  }
  const std::vector<Taps> rows = resizing_taps(attributes, from[1], context.output().shape[1]);
  const std::vector<Taps> columns = resizing_taps(attributes, from[2], context.output().shape[2]);
  for (int64_t image = 0; image < from[0]; ++image) resample(context, image, image, rows, columns, 0);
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

void infer_resize_gradient(TypeContext& context) {
  require_float(context.input(0), "the gradient");
  require_rank(context.input(0), 4, "the gradient");
  context.add_output(resampled_type(context, size_on(context.input(0), 0), 1));
}

void run_resize_gradient(KernelContext& context) {
  const auto& attributes = context.attributes<ResizeImageAttributes>();
  const Shape& images = context.output().shape;
  const std::vector<Taps> rows = resizing_taps(attributes, images[1], context.input(0).shape[1]);
  const std::vector<Taps> columns = resizing_taps(attributes, images[2], context.input(0).shape[2]);
  ImageGradient gradient(context);
  for (int64_t image = 0; image < images[0]; ++image) gradient.add(image, image, rows, columns);
  gradient.store();
}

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

void infer_suppress_boxes(TypeContext& context) {
  require_element(context.input(1), ElementType::float32, "the scores");
  count_boxes(context.input(0), context.input(1), "the scores");
  require_index_type(context.input(2), "the most boxes to keep");
  for (int index = 2; index < context.input_count(); ++index) {
    require_number(context.input(index), "a limit");
    require_element_count(context.input(index), 1, "a limit");
  }
  context.add_output({ElementType::int32, Dims{Dim::unknown()}});
  context.add_output({ElementType::float32, Dims{Dim::unknown()}});
}

struct Candidate {
  float score;
  int64_t index;
  // The score takes account of this many of the kept boxes.
  size_t compared = 0;

  bool operator<(const Candidate& other) const {
    return score == other.score ? index > other.index : score < other.score;
  }
};

void run_suppress_boxes(KernelContext& context) {
  const auto* boxes = context.input(0).as<float>();
  const int64_t maximum = context.input(2).integer_at(0);
  const auto overlap_limit = static_cast<float>(context.input(3).double_at(0));
  const auto score_limit = static_cast<float>(context.input(4).double_at(0));
  const auto sigma = static_cast<float>(context.input(5).double_at(0));
  if (!(overlap_limit >= 0 && overlap_limit <= 1))
    fail(ErrorKind::bad_input, "the overlap limit must lie between 0 and 1, but is {}", overlap_limit);
  if (maximum < 0 || !(sigma >= 0))
    fail(ErrorKind::bad_input, "neither the most boxes to keep nor sigma may be negative");
  std::priority_queue<Candidate> queue;
  for (int64_t index = 0; index < context.input(1).size(); ++index) {
    const float score = context.input(1).as<float>()[index];
    if (score > score_limit) queue.push({score, index});
  }
  std::vector<Candidate> kept;
  Pacer pacer;
  while (std::ssize(kept) < maximum && !queue.empty()) {
    pacer.count(std::ssize(kept) + 1);
    Candidate next = queue.top();
    queue.pop();
    const float first_score = next.score;
    for (size_t other = kept.size(); other-- > next.compared && next.score > score_limit;) {
      const float overlap = overlap_of(boxes + (4 * next.index), boxes + (4 * kept[other].index));
      if (sigma > 0) {
        next.score *= std::exp(-0.5F / sigma * overlap * overlap);
      } else if (overlap > overlap_limit) {
        next.score = score_limit;
      }
    }
    next.compared = kept.size();
    if (next.score == first_score) {
      kept.push_back(next);
    } else if (next.score > score_limit) {
      queue.push(next);
    }
  }
  auto* indices = context.allocate_output(0, {std::ssize(kept)}).as<int32_t>();
  auto* scores = context.allocate_output(1, {std::ssize(kept)}).as<float>();
  for (size_t place = 0; place < kept.size(); ++place) {
    indices[place] = static_cast<int32_t>(kept[place].index);
    scores[place] = kept[place].score;
  }
}

}  // namespace

const Op ops::resize_image = {.name = "ResizeImage",
                              .required_inputs = 2,
                              .max_inputs = 2,
                              .default_attributes = defaults_of<ResizeImageAttributes>,
                              .infer = infer_resize_image,
                              .kernel = run_resize_image};

const Op ops::crop_and_resize = {.name = "CropAndResize",
                                 .required_inputs = 4,
                                 .max_inputs = 4,
                                 .default_attributes = defaults_of<CropAndResizeAttributes>,
                                 .infer = infer_crop_and_resize,
                                 .kernel = run_crop_and_resize};

const Op ops::resize_image_gradient = {.name = "ResizeImageGradient",
                                       .required_inputs = 2,
                                       .max_inputs = 2,
                                       .default_attributes = defaults_of<ResizeImageAttributes>,
                                       .infer = infer_resize_gradient,
                                       .kernel = run_resize_gradient};

const Op ops::crop_and_resize_gradient = {.name = "CropAndResizeGradient",
                                          .required_inputs = 4,
                                          .max_inputs = 4,
                                          .default_attributes = defaults_of<CropAndResizeAttributes>,
                                          .infer = infer_crop_gradient,
                                          .kernel = run_crop_gradient};

const Op ops::suppress_boxes = {.name = "SuppressBoxes",
                                .required_inputs = 6,
                                .max_inputs = 6,
                                .infer = infer_suppress_boxes,
                                .kernel = run_suppress_boxes};

void register_image_ops(OpList& list) {
  list.insert(list.end(), {&ops::resize_image, &ops::crop_and_resize, &ops::resize_image_gradient,
                           &ops::crop_and_resize_gradient, &ops::suppress_boxes});
}

}  // namespace graphmill
