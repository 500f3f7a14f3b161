#include "ops/image/detection.h"

#include <algorithm>

#include "base/pacer.h"
#include "base/run_budget.h"
#include "ir/op_rules.h"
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

void infer_suppression(TypeContext& context) {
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
  for (const int index : {2, 3, 4, 5}) {
    if (!context.has_input(index)) continue;
    require_number(context.input(index), "a limit");
    require_element_count(context.input(index), 1, "a limit");
  }
  context.add_output({ElementType::int64, Dims{Dim::unknown(), 3}});
  context.add_output({ElementType::float32, Dims{Dim::unknown()}});
}

// The intersection over the union.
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

struct Candidate {
  float score;
  // The score takes account of this many of the kept boxes.
  std::uint32_t compared = 0;
  int64_t box;

  bool operator<(const Candidate& other) const {
    return score == other.score ? box > other.box : score < other.score;
  }
};

// Chooses among the boxes of one image and class.
class Suppression {
 public:
  explicit Suppression(const KernelContext& context)
      : max_boxes_(context.has_input(2) ? context.input(2).integer_at(0) : 0),
        overlap_limit_(context.has_input(3) ? context.input(3).double_at(0) : 0),
        score_limit_(context.has_input(4) ? std::optional(context.input(4).double_at(0)) : std::nullopt),
        sigma_(context.has_input(5) ? static_cast<float>(context.input(5).double_at(0)) : 0) {
    if (!(overlap_limit_ >= 0 && overlap_limit_ <= 1))
      fail(ErrorKind::bad_input, "the overlap limit must lie between 0 and 1, but is {}", overlap_limit_);
    if (!(sigma_ >= 0)) fail(ErrorKind::bad_input, "sigma must not be negative, but is {}", sigma_);
  }

  // Best first. The next call overwrites them.
  std::span<const Candidate> choose(const float* boxes, std::span<const float> scores) {
    heap_.clear();
    kept_.clear();
    for (int64_t box = 0; box < std::ssize(scores); ++box) {
      if (is_enough(scores[box])) heap_.push_back({.score = scores[box], .box = box});
    }
    std::make_heap(heap_.begin(), heap_.end());
    while (!heap_.empty() && std::ssize(kept_) < max_boxes_) {
      pacer_.count(std::ssize(kept_) + 1);
      std::pop_heap(heap_.begin(), heap_.end());
      const Candidate best = heap_.back();
      heap_.pop_back();
      const float score = score_beside_kept(boxes, best);
      if (score == best.score) {
        kept_.push_back(best);
      } else if (is_enough(score)) {
        heap_.push_back(
            {.score = score, .compared = static_cast<std::uint32_t>(kept_.size()), .box = best.box});
        std::push_heap(heap_.begin(), heap_.end());
      }
    }
    return kept_;
  }

 private:
  bool is_enough(float score) const { return score_limit_ ? score > *score_limit_ : !std::isnan(score); }

  // NaN for a box that is dropped.
  float score_beside_kept(const float* boxes, Candidate candidate) const {
    const auto overlap_with = [&](const Candidate& other) {
      return overlap_of(boxes + (4 * candidate.box), boxes + (4 * other.box));
    };
    if (sigma_ == 0) {
      const auto hides = [&](const Candidate& other) { return overlap_with(other) > overlap_limit_; };
      return std::ranges::any_of(kept_, hides) ? std::numeric_limits<float>::quiet_NaN() : candidate.score;
    }
    for (size_t other = kept_.size(); other-- > candidate.compared && is_enough(candidate.score);) {
      const float overlap = overlap_with(kept_[other]);
      candidate.score *= std::exp(-0.5F / sigma_ * overlap * overlap);
    }
    return candidate.score;
  }

  int64_t max_boxes_;
  double overlap_limit_;
  std::optional<double> score_limit_;
  float sigma_;
  std::vector<Candidate> heap_;
  std::vector<Candidate> kept_;
  Pacer pacer_;
};

void run_suppression(KernelContext& context) {
  const Shape& shape = context.input(1).shape;
  const int64_t classes = shape[1];
  const int64_t count = shape[2];
  Suppression suppression(context);
  std::vector<int64_t> indices;
  std::vector<float> kept_scores;
  for (int64_t row = 0; count > 0 && row < shape[0] * classes; ++row) {
    const float* boxes = context.input(0).as<float>() + (row / classes * count * 4);
    const std::span scores(context.input(1).as<float>() + (row * count), count);
    for (const Candidate& kept : suppression.choose(boxes, scores)) {
      indices.insert(indices.end(), {row / classes, row % classes, kept.box});
      kept_scores.push_back(kept.score);
    }
  }
  std::ranges::copy(indices, context.allocate_output(0, {std::ssize(kept_scores), 3}).as<int64_t>());
  std::ranges::copy(kept_scores, context.allocate_output(1, {std::ssize(kept_scores)}).as<float>());
}

}  // namespace

constinit const Op ops::align_regions = {
    .name = "AlignRegions",
    .summary = "Bins of each region (x1, y1, x2, y2), from bilinear samples of its image: RoIAlign.",
    .inputs = "x[batch, channels, height, width], regions[count, 4], image_indices[count]",
    .default_attributes = defaults_of<AlignRegionsAttributes>,
    .infer =
        [](TypeContext& context) {
          infer_regions(context, context.attributes<AlignRegionsAttributes>().bins);
        },
    .kernel = run_on_floats<AlignRegions>,
    .axes = rules::region_axes<1>,
    .flops = [](const KernelContext& step) { return 8 * rules::elements(step.output()); },
    .halves = Halves::as_given};
constinit const Op ops::pool_regions = {
    .name = "PoolRegions",
    .summary = "The largest pixel in each bin of each region (x1, y1, x2, y2), or 0 where it has none.",
    .inputs = "x[batch, channels, height, width], regions[count, 4], image_indices[count]",
    .default_attributes = defaults_of<RegionBins>,
    .infer = [](TypeContext& context) { infer_regions(context, context.attributes<RegionBins>()); },
    .kernel = run_on_floats<PoolRegions>,
    .axes = rules::region_axes<1>,
    .flops = [](const KernelContext& step) { return 1 * rules::elements(step.output()); },
    .halves = Halves::as_given};
constinit const Op ops::non_max_suppression = {
    .name = "NonMaxSuppression",
    .summary =
        "The (image, class, box) and the score of each box that no better one hides. A positive sigma "
        "lowers scores instead of dropping boxes.",
    .inputs =
        "boxes[batch, count, 4], scores[batch, classes, count], max_per_class?, overlap_limit?, "
        "score_limit?, sigma?",
    .infer = infer_suppression,
    .kernel = run_suppression,
    .axes = rules::opaque};

void register_region_ops(OpList& list) {
  list.insert(list.end(), {&ops::align_regions, &ops::pool_regions, &ops::non_max_suppression});
}

}  // namespace graphmill
