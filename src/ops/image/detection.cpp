#include "ops/image/detection.h"

#include <algorithm>

#include "base/run_budget.h"
#include "ops/common/size_rules.h"
#include "ops/image/resize.h"
#include "ops/nn/sliding.h"

namespace graphmill {
namespace {

// Bounds the work that one bad coordinate can cause.
constexpr double max_samples = 1 << 12;

void infer_regions(TypeContext& context, const RegionBins& bins) {
  const TensorType& x = context.input(0);
  const TensorType& regions = context.input(1);
  const TensorType& images = context.input(2);
  require_float(x, "the input");
  require_float(regions, "the regions");
  require_rank(regions, 2, "the regions");
  require_index_type(images, "the regions' images");
  require_rank(images, 1, "the regions' images");
  if (bins.sizes.empty()) fail(ErrorKind::bad_model, "the result's sizes are missing");
  check_window_list(bins.sizes, 2, 1, "result's sizes");
  Dim count = images.shape ? images.dim(0) : Dim::unknown();
  if (regions.shape) {
    require_equal(regions.dim(1), 4, "the number of a region's coordinates");
    count = require_equal(regions.dim(0), count, "the number of regions");
  }
  context.add_output(
      checked_type(x.element, Dims{count, ImageDims::of(x, 2, {}).channels, bins.sizes[0], bins.sizes[1]}));
}

int64_t image_of(const KernelContext& context, int64_t region) {
  const int64_t image = context.input(2).integer_at(region);
  if (image < 0 || image >= context.input(0).shape[0])
    fail(ErrorKind::bad_input, "a region lies in image {} of {}", image, context.input(0).shape[0]);
  return image;
}

// Where a region starts and ends on the height (0) or the width (1), in pixels.
template <typename T>
std::pair<T, T> extent_of(const KernelContext& context, const RegionBins& bins, int64_t region, int axis) {
  const auto start = static_cast<T>(context.input(1).double_at((4 * region) + 1 - axis)) * bins.scale;
  const auto end = static_cast<T>(context.input(1).double_at((4 * region) + 3 - axis)) * bins.scale;
  if (!(std::abs(start) < longest_axis && std::abs(end) < longest_axis))
    fail(ErrorKind::bad_input, "a region cannot reach from {} to {}", start, end);
  return {start, end};
}

// The terms of each bin on one axis. For a mean, they are already divided by the number of samples.
template <typename T>
std::vector<ResizeTerms> sample_bins(const KernelContext& context, int64_t region, int axis) {
  const auto& attributes = context.attributes<AlignRegionsAttributes>();
  const int64_t size = context.input(0).shape[2 + axis];
  auto [start, end] = extent_of<T>(context, attributes.bins, region, axis);
  const T extent = attributes.half_pixel ? end - start : std::max<T>(end - start, 1);
  if (attributes.half_pixel) start -= T(0.5);
  std::vector<ResizeTerms> bins(attributes.bins.sizes[axis]);
  const T bin_size = extent / bins.size();
  const T samples = attributes.samples > 0 ? attributes.samples : std::ceil(bin_size);
  if (samples > max_samples) fail(ErrorKind::limit, "a bin cannot have {} samples on an axis", samples);
  const double share = attributes.takes_max ? 1 : 1.0 / samples;
  for (size_t bin = 0; size > 0 && bin < bins.size(); ++bin) {
    for (int sample = 0; sample < samples; ++sample) {
      const T position = start + (bin * bin_size) + ((sample + T(0.5)) * bin_size / samples);
      const double weight = position < -1 || position > size ? 0 : share;
      const double inside = std::clamp<double>(position, 0, size - 1);
      const auto below = static_cast<int64_t>(inside);
      bins[bin].push_back({below, weight * (1 - (inside - below))});
      bins[bin].push_back({std::min(below + 1, size - 1), weight * (inside - below)});
    }
  }
  return bins;
}

struct AlignRegions {
  template <typename T>
  static void run(KernelContext& context) {
    const bool takes_max = context.attributes<AlignRegionsAttributes>().takes_max;
    const ImageLayout input(context.input(0).shape, {});
    const ImageLayout output(context.output().shape, {});
    const WideInput<T> x(context, 0);
    const WideOutput<T> y(context.output());
    int64_t written = 0;
    for (int64_t region = 0; region < output.batch; ++region) {
      const int64_t image = image_of(context, region);
      const std::vector<ResizeTerms> rows = sample_bins<T>(context, region, 0);
      const std::vector<ResizeTerms> columns = sample_bins<T>(context, region, 1);
      for (int64_t channel = 0; channel < input.channels; ++channel) {
        check_run_time();
        const T* plane = x.data() + input.offset(image, channel, 0);
        for (const ResizeTerms& row : rows) {
          for (const ResizeTerms& column : columns)
            y.set(written++, pool(plane, input.spatial[1], row, column, takes_max));
        }
      }
    }
  }

  template <typename T>
  static double pool(const T* plane, int64_t width, const ResizeTerms& rows, const ResizeTerms& columns,
                     bool takes_max) {
    if (rows.empty() || columns.empty()) return 0;
    double result = takes_max ? -std::numeric_limits<double>::infinity() : 0;
    for (const ResizeTerm& row : rows) {
      for (const ResizeTerm& column : columns) {
        const double term = row.weight * column.weight * plane[(row.offset * width) + column.offset];
        result = takes_max ? (beats(term, result, true) ? term : result) : result + term;
      }
    }
    return result;
  }
};

struct PoolRegions {
  // The pixels of a bin on one axis, from the first to before the second.
  template <typename T>
  static std::pair<int64_t, int64_t> span_of(const KernelContext& context, int64_t region, int axis,
                                             int64_t bin) {
    const auto& bins = context.attributes<RegionBins>();
    const auto [start, end] = extent_of<T>(context, bins, region, axis);
    const T bin_size = std::max<T>(std::round(end) - std::round(start) + 1, 1) / bins.sizes[axis];
    const auto inside = [&, first = std::round(start)](T position) {
      return std::clamp<int64_t>(static_cast<int64_t>(first + position), 0, context.input(0).shape[2 + axis]);
    };
    return {inside(std::floor(bin * bin_size)), inside(std::ceil((bin + 1) * bin_size))};
  }

  template <typename T>
  static void run(KernelContext& context) {
    const ImageLayout input(context.input(0).shape, {});
    const ImageLayout output(context.output().shape, {});
    const WideInput<T> x(context, 0);
    const WideOutput<T> y(context.output());
    for (int64_t place = 0; place < output.batch * output.pixels; ++place) {
      const int64_t region = place / output.pixels;
      const int64_t bin = place % output.pixels;
      const int64_t image = image_of(context, region);
      const auto [top, bottom] = span_of<T>(context, region, 0, bin / output.spatial[1]);
      const auto [left, right] = span_of<T>(context, region, 1, bin % output.spatial[1]);
      for (int64_t channel = 0; channel < input.channels; ++channel) {
        check_run_time();
        T best = top < bottom && left < right ? -std::numeric_limits<T>::infinity() : 0;
        for (int64_t row = top; row < bottom; ++row) {
          const T* line = x.data() + input.offset(image, channel, row * input.spatial[1]);
          for (int64_t column = left; column < right; ++column)
            best = beats(line[column], best, true) ? line[column] : best;
        }
        y.set(output.offset(region, channel, bin), best);
      }
    }
  }
};

void infer_select_boxes(TypeContext& context) {
  const TensorType& boxes = context.input(0);
  const TensorType& scores = context.input(1);
  require_element(boxes, ElementType::float32, "the boxes");
  require_element(scores, ElementType::float32, "the scores");
  require_rank(boxes, 3, "the boxes");
  require_rank(scores, 3, "the scores");
  if (boxes.shape) require_equal(boxes.dim(2), 4, "the number of a box's coordinates");
  if (boxes.shape && scores.shape) {
    require_equal(scores.dim(0), boxes.dim(0), "the scores' batch");
    require_equal(scores.dim(2), boxes.dim(1), "the number of scores");
  }
  for (const int index : {2, 3, 4}) {
    if (!context.has_input(index)) continue;
    require_number(context.input(index), "a limit");
    require_element_count(context.input(index), 1, "a limit");
  }
  context.add_output({ElementType::int64, Dims{Dim::unknown(), 3}});
}

void run_select_boxes(KernelContext& context) {
  const Shape& shape = context.input(1).shape;
  const int64_t maximum = context.has_input(2) ? context.input(2).integer_at(0) : 0;
  const double overlap_limit = context.has_input(3) ? context.input(3).double_at(0) : 0;
  const double score_limit = context.has_input(4) ? context.input(4).double_at(0) : 0;
  if (!(overlap_limit >= 0 && overlap_limit <= 1))
    fail(ErrorKind::bad_input, "the overlap limit must lie between 0 and 1, but is {}", overlap_limit);
  std::vector<int64_t> selected;
  std::vector<int64_t> heap;
  std::vector<const float*> kept;
  for (int64_t row = 0; shape[2] > 0 && row < shape[0] * shape[1]; ++row) {
    const float* boxes = context.input(0).as<float>() + (row / shape[1] * shape[2] * 4);
    const float* scores = context.input(1).as<float>() + (row * shape[2]);
    heap.clear();
    kept.clear();
    for (int64_t box = 0; box < shape[2]; ++box) {
      if (context.has_input(4) ? scores[box] > score_limit : !std::isnan(scores[box])) heap.push_back(box);
    }
    const auto is_worse = [&](int64_t first, int64_t second) {
      return scores[first] == scores[second] ? first > second : scores[first] < scores[second];
    };
    std::make_heap(heap.begin(), heap.end(), is_worse);
    for (; !heap.empty() && std::ssize(kept) < maximum; heap.pop_back()) {
      check_run_time();
      std::pop_heap(heap.begin(), heap.end(), is_worse);
      const float* box = boxes + (4 * heap.back());
      if (std::ranges::any_of(kept,
                              [&](const float* other) { return overlap_of(box, other) > overlap_limit; }))
        continue;
      kept.push_back(box);
      selected.insert(selected.end(), {row / shape[1], row % shape[1], heap.back()});
    }
  }
  std::ranges::copy(selected, context.allocate_output(0, {std::ssize(selected) / 3, 3}).as<int64_t>());
}

}  // namespace

float overlap_of(const float* first, const float* second) {
  float first_area = 1;
  float second_area = 1;
  float shared_area = 1;
  for (const int axis : {0, 1}) {
    const auto [first_low, first_high] = std::minmax(first[axis], first[axis + 2]);
    const auto [second_low, second_high] = std::minmax(second[axis], second[axis + 2]);
    first_area *= first_high - first_low;
    second_area *= second_high - second_low;
    shared_area *= std::max(std::min(first_high, second_high) - std::max(first_low, second_low), 0.0F);
  }
  return first_area <= 0 || second_area <= 0 ? 0 : shared_area / (first_area + second_area - shared_area);
}

constinit const Op ops::align_regions = {
    .name = "AlignRegions",
    .required_inputs = 3,
    .max_inputs = 3,
    .default_attributes = defaults_of<AlignRegionsAttributes>,
    .infer =
        [](TypeContext& context) {
          infer_regions(context, context.attributes<AlignRegionsAttributes>().bins);
        },
    .kernel = run_on_floats<AlignRegions>};
constinit const Op ops::pool_regions = {
    .name = "PoolRegions",
    .required_inputs = 3,
    .max_inputs = 3,
    .default_attributes = defaults_of<RegionBins>,
    .infer = [](TypeContext& context) { infer_regions(context, context.attributes<RegionBins>()); },
    .kernel = run_on_floats<PoolRegions>};
constinit const Op ops::select_boxes = {.name = "SelectBoxes",
                                        .required_inputs = 2,
                                        .max_inputs = 5,
                                        .infer = infer_select_boxes,
                                        .kernel = run_select_boxes};

void register_region_ops(OpList& list) {
  list.insert(list.end(), {&ops::align_regions, &ops::pool_regions, &ops::select_boxes});
}

}  // namespace graphmill
