// The gradients of crops and of resized images, with their channels last. Each pixel of input 0 adds to those
// that it was made from. Threads share the rows of the result, so each sum keeps its order.
#include <algorithm>

#include "base/pacer.h"
#include "engines/vector/loop_nest.h"
#include "engines/vector/simple_offer.h"
#include "engines/vector/vision/sampling_loops.h"
#include "ops/image/region_axes.h"

namespace graphmill::vector {
namespace {

// The terms of a position on one axis.
using TermsAt = absl::FunctionRef<ResizeTerms(int64_t position)>;

// The rows of the result from `begin` to before `end`, counted through all its images.
struct RowBand {
  // Sends back image `source` of the gradient, which came from `image`.
  void add(int64_t source, int64_t image, TermsAt row_terms, TermsAt column_terms) const {
    const Shape& from = context.input(0).shape;
    const Shape& to = context.output().shape;
    if ((image + 1) * to[1] <= begin || image * to[1] >= end) return;
    Pacer pacer;
    for (int64_t first = 0; first < from[2]; first += block_points) {
      const auto points = static_cast<int>(std::min<int64_t>(block_points, from[2] - first));
      BlockTap columns[max_resize_terms];
      const std::span taps(columns, tabulate(column_terms, first, points, columns));
      for (int64_t row = 0; row < from[1]; ++row) {
        pacer.count(points * from[3]);
        const float* shares =
            context.input(0).as<float>() + (((((source * from[1]) + row) * from[2]) + first) * from[3]);
        for (const auto [offset, weight] : row_terms(row)) {
          const int64_t target = (image * to[1]) + offset;
          if (target < begin || target >= end) continue;
          spread_pixels(shares, points, to[3], taps, static_cast<float>(weight),
                        context.output().as<float>() + (target * to[2] * to[3]));
        }
      }
    }
  }

  // Returns the most taps that a point has.
  static size_t tabulate(TermsAt terms_at, int64_t first, int points, BlockTap* taps) {
    size_t most = 0;
    for (int point = 0; point < points; ++point) {
      const ResizeTerms terms = terms_at(first + point);
      most = std::max(most, terms.size());
      for (size_t tap = 0; tap < max_resize_terms; ++tap)
        put_term(tap < terms.size() ? terms[tap] : absent_term, point, 1, taps[tap]);
    }
    return most;
  }

  const KernelContext& context;
  int64_t begin;
  int64_t end;
};

void for_each_band(const KernelContext& context, absl::FunctionRef<void(const RowBand&)> body) {
  const TensorView& result = context.output();
  const int64_t rows = result.shape[0] * result.shape[1];
  const int64_t row_length = result.size() / rows;
  // Every band finds all the terms anew, so a thread gets only one.
  const int64_t bands = std::min<int64_t>(rows, context.workers->count());
  for_each_range(*context.workers, bands, (context.input(0).size() + result.size()) / bands,
                 [&](int64_t first, int64_t last) {
                   const RowBand band{context, rows * first / bands, rows * last / bands};
                   std::fill_n(result.as<float>() + (band.begin * row_length),
                               (band.end - band.begin) * row_length, 0.0F);
                   body(band);
                 });
}

bool has_narrow_rows(const KernelContext& context) {
  return std::in_range<int32_t>(context.output().shape[2]);
}

void spread_crops(KernelContext& context) {
  if (!has_narrow_rows(context)) return ops::crop_and_resize_gradient.kernel(context);
  const Shape& crops = context.input(0).shape;
  const Shape& images = context.output().shape;
  for_each_band(context, [&](const RowBand& band) {
    for (int64_t box = 0; box < crops[0]; ++box) {
      const int64_t image = image_of_region(context, box, images[0]);
      const CroppedAxis rows(context, box, 0, images, crops);
      const CroppedAxis columns(context, box, 1, images, crops);
      band.add(
          box, image, [&](int64_t row) { return terms_of_bin(rows, row); },
          [&](int64_t column) { return terms_of_bin(columns, column); });
    }
  });
}

void spread_resized(KernelContext& context) {
  const auto& attributes = context.attributes<ResizeAttributes>();
  const Shape& resized = context.input(0).shape;
  const Shape& images = context.output().shape;
  if (!has_narrow_rows(context) || resized == images) return ops::resize_gradient.kernel(context);
  const auto terms_on = [&](int axis) {
    return [&, sizes = ResizeAxis{.input_size = images[axis],
                                  .output_size = resized[axis],
                                  .has_float32_taps = true}](int64_t position) {
      return resize_terms(attributes, sizes, position);
    };
  };
  for_each_band(context, [&](const RowBand& band) {
    for (int64_t image = 0; image < images[0]; ++image) band.add(image, image, terms_on(1), terms_on(2));
  });
}

}  // namespace

void offer_sampling_gradient(const Node& node, std::vector<Offer>& offers) {
  if (!node.has_input(0) || !is_float32(node.input(0))) return;
  if (node.is(ops::crop_and_resize_gradient))
    offers.push_back(simple_offer<FunctionKernel>("sampling", 0, spread_crops));
  if (!node.is(ops::resize_gradient) || !node.input(0).type().has_rank(4)) return;
  const auto& attributes = node.attributes<ResizeAttributes>();
  if (attributes.float32_taps && !attributes.antialias && attributes.axes == Shape{1, 2})
    offers.push_back(simple_offer<FunctionKernel>("sampling", 0, spread_resized));
}

}  // namespace graphmill::vector
