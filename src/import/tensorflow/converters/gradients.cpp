// Gradients that share nothing with the converters of their forward ops.
#include "import/tensorflow/converters/requirements.h"
#include "import/tensorflow/node_context.h"
#include "ops/compose/images.h"
#include "ops/image/image.h"
#include "ops/indexing/scatter.h"
#include "ops/indexing/search.h"
#include "ops/nn/pooling.h"

namespace graphmill::tensorflow {
namespace {

Term sum_by_id(Term rows, Term ids, Term count) {
  return rows.apply(ops::segment_reduce, {ids, count});
}

// How many leading axes hold all the margins, where these are known.
std::optional<int64_t> padded_axes(Term margins) {
  std::optional<Shape> listed = margins->type().constant_contents();
  if (!listed) return std::nullopt;
  while (listed->size() > 2 && listed->back() == 0) listed->pop_back();
  return (std::ssize(*listed) + 1) / 2;
}

// Padding the elements' positions tells where each element of the gradient belongs. Those along the later
// axes go together.
Outputs mirror_pad_gradient(NodeContext& node) {
  const Term gradient = node.input(0);
  const Term sizes = gradient.shape() - node.input(1).cast(ElementType::int64).reduce(Reduction::sum, {1});
  const int64_t axes = padded_axes(node.input(1)).value_or(compose::to_the_end);
  const Term leading = sizes.slice_on(0, 0, axes);
  const Term count = leading.reduce(Reduction::product, {0});
  const Term positions = indices_below(count).reshape({leading});
  const Term ids =
      node.term(node.convert_as("MirrorPad", {positions, node.input(1).slice_on(0, 0, axes)}).front());
  return {sum_by_id(gradient, ids, count).reshape({sizes})};
}

template <Interpolation interpolation>
Outputs resize_gradient(NodeContext& node) {
  const Term gradient = node.input(0);
  // The nearest version is given the sizes, and the others the images.
  const Term given = node.input(1);
  const bool is_nearest = interpolation == Interpolation::nearest;
  const ResizeAttributes attributes =
      compose::image_resizing(interpolation, node.flag("align_corners"), node.flag("half_pixel_centers"));
  return {gradient.apply(ops::resize_gradient, {is_nearest ? given : given.sizes({1, 2})}, attributes)
              .cast(is_nearest ? gradient.element() : given.element())};
}

Outputs crop_and_resize_gradient(NodeContext& node) {
  const CropAndResizeAttributes attributes{node.text("method", "bilinear") == "nearest"};
  return {node.add(ops::crop_and_resize_gradient, node.inputs(), attributes).cast(node.type("T"))};
}

Outputs local_response_norm_gradient(NodeContext& node) {
  const Term gradient = node.input(0);
  const Term x = node.input(1);
  const int64_t radius = node.integer("depth_radius", 5);
  if (radius < 0 || radius > largest_symbol_value)
    fail(ErrorKind::bad_model, "{} is not a valid radius", radius);
  const int64_t size = (2 * radius) + 1;
  const double alpha = node.real("alpha", 1) * static_cast<double>(size);
  const double beta = node.real("beta", 0.5F);
  const auto mean_of_neighbours = [&](Term value) {
    const PoolAttributes window{
        .taps = {size}, .window = {.pads = {radius, radius}, .channels_last = true}, .count_padding = true};
    const Term pixels = x.size(0) * x.size(1) * x.size(2);
    return value.reshape({pixels, x.size(3), 1}).apply(ops::average_pool, {}, window).reshape({x.shape()});
  };
  const Term norm = (mean_of_neighbours(x * x) * alpha) + node.real("bias", 1);
  return {(gradient * pow(norm, -beta)) -
          (x * mean_of_neighbours(gradient * node.input(2) / norm) * (2 * alpha * beta))};
}

// The second version gives only the rows that the indices name, in rising order, and those indices.
template <SegmentReduction reduction>
Outputs sparse_segment_gradient(NodeContext& node) {
  const Term gradient = node.input(0);
  const Term indices = non_negative(node.input(1));
  const Term segments = non_negative(node.input(2));
  Term rows = gradient.gather(segments);
  if (reduction != SegmentReduction::sum) {
    const Term ones = gradient.scalar(1).expand(segments.shape());
    Term divisors = sum_by_id(ones, segments, gradient.size(0)).gather(segments);
    if (reduction == SegmentReduction::sqrt_n) divisors = sqrt(divisors);
    const Term row_rank = gradient.shape().shape() - 1;
    rows = rows / divisors.reshape({divisors.shape(), row_rank.scalar(1).expand(row_rank)});
  }
  if (!node.op().ends_with("V2")) return {sum_by_id(rows, indices, node.input(3))};
  const Term distinct = indices.gather(indices.apply(ops::unique));
  const Term sorted = distinct.apply(ops::top_k, {distinct.shape()}, TopKAttributes{.largest = false});
  const Term places = sorted.unsqueeze({0}).apply(ops::search_sorted, {indices.unsqueeze({0})});
  return {sum_by_id(rows, places.flattened(), sorted.shape()), sorted};
}

// The default value gets the gradient of the places that no value went to.
Outputs fill_empty_rows_gradient(NodeContext& node) {
  const Term places = non_negative(node.input(0));
  const Term gradient = node.input(1);
  return {gradient.gather(places),
          gradient.apply(ops::scatter, {places, gradient.scalar(0)}).reduce(Reduction::sum, {0})};
}

}  // namespace

void add_gradient_converters(ConverterTable& table) {
  using enum SegmentReduction;
  constexpr std::string_view rows_and_indices = "output sorted_unique_indices";
  table.insert({
      {"CropAndResizeGradImage", {crop_and_resize_gradient}},
      {"LRNGrad", {local_response_norm_gradient}},
      {"MirrorPadGrad", {mirror_pad_gradient}},
      {"ResizeBicubicGrad", {resize_gradient<Interpolation::cubic>}},
      {"ResizeBilinearGrad", {resize_gradient<Interpolation::linear>}},
      {"ResizeNearestNeighborGrad", {resize_gradient<Interpolation::nearest>}},
      {"SparseFillEmptyRowsGrad", {fill_empty_rows_gradient, "d_values d_default_value"}},
      {"SparseSegmentMeanGrad", {sparse_segment_gradient<mean>}},
      {"SparseSegmentMeanGradV2", {sparse_segment_gradient<mean>, rows_and_indices}},
      {"SparseSegmentSqrtNGrad", {sparse_segment_gradient<sqrt_n>}},
      {"SparseSegmentSqrtNGradV2", {sparse_segment_gradient<sqrt_n>, rows_and_indices}},
      {"SparseSegmentSumGrad", {sparse_segment_gradient<sum>}},
      {"SparseSegmentSumGradV2", {sparse_segment_gradient<sum>, rows_and_indices}},
  });
}

}  // namespace graphmill::tensorflow
