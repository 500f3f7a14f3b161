// The ops of detection and warping, which read images at computed positions.
#include "import/onnx/converters.h"
#include "import/onnx/layout_pieces.h"
#include "ops/common/type_rules.h"
#include "ops/data/decoding.h"
#include "ops/elementwise/binary.h"
#include "ops/image/detection.h"
#include "ops/image/warping.h"
#include "ops/linalg/matmul.h"
#include "ops/shape/movement.h"

namespace graphmill::onnx {
namespace {

Value* grid_sample(NodeContext& node) {
  return node.add(ops::grid_sample, node.inputs(),
                  GridSampleAttributes{
                      node.choice<Interpolation>("mode", {{"linear", Interpolation::linear},
                                                          {"bilinear", Interpolation::linear},
                                                          {"nearest", Interpolation::nearest},
                                                          {"cubic", Interpolation::cubic},
                                                          {"bicubic", Interpolation::cubic}}),
                      node.choice<GridPadding>("padding_mode", {{"zeros", GridPadding::zeros},
                                                                {"border", GridPadding::border},
                                                                {"reflection", GridPadding::reflection}}),
                      node.flag("align_corners")});
}

// The centres of an axis's pixels, between -1 and 1.
Value* pixel_centres(NodeContext& node, Value* size, ElementType element) {
  Value* indices = cast(node, range_below(node, size), element);
  Value* count = cast(node, size, element);
  Value* one = scalar(node, 1, count);
  Value* doubled = node.add(ops::add, {indices, indices});
  Value* ratio =
      node.flag("align_corners")
          ? node.add(ops::div, {doubled, node.add(ops::max, {node.add(ops::sub, {count, one}), one})})
          : node.add(ops::div, {node.add(ops::add, {doubled, one}), count});
  return node.add(ops::sub, {ratio, one});
}

Value* affine_grid(NodeContext& node) {
  Value* theta = widen(node, node.input(0));
  Value* sizes = node.input(1);
  require_rank(theta->type(), 3, "theta");
  require_rank(sizes->type(), 1, "the size");
  Dim count = sizes->type().shape ? sizes->type().dim(0) - 2 : Dim::unknown();
  if (theta->type().shape) count = require_equal(theta->type().dim(1), count, "the number of theta's rows");
  if (count != 2 && count != 3) fail(ErrorKind::unsupported, "the grid must be known to have 2 or 3 axes");
  const int64_t axes = count.value();
  if (theta->type().shape) require_equal(theta->type().dim(2), axes + 1, "the number of theta's columns");
  const auto column = [&](int64_t index) {
    return insert_axes(node, entry_on(node, theta, 2, index), counting(1, axes + 1));
  };
  Value* grid = column(axes);
  for (int64_t axis = 0; axis < axes; ++axis) {
    Value* centres = pixel_centres(node, entry_on(node, sizes, 0, 2 + axis), element_of(theta));
    centres = insert_axes(node, centres, counting(1, axes - axis + 1));
    grid = node.add(ops::add, {grid, node.add(ops::mul, {centres, column(axes - 1 - axis)})});
  }
  return cast(node, grid, element_of(node.input(0)));
}

Value* roi_align(NodeContext& node) {
  return node.add(ops::align_regions, node.inputs(),
                  AlignRegionsAttributes{
                      .bins = {{node.integer("output_height", 1), node.integer("output_width", 1)},
                               node.real("spatial_scale", 1)},
                      .samples = node.integer("sampling_ratio", 0),
                      .takes_max = node.choice<bool>("mode", {{"avg", false}, {"max", true}}),
                      .half_pixel = node.opset() >= 16 &&
                                    node.choice<bool>("coordinate_transformation_mode",
                                                      {{"half_pixel", true}, {"output_half_pixel", false}})});
}

Value* max_roi_pool(NodeContext& node) {
  Value* regions = node.input(1);
  Value* images = cast(node, entry_on(node, regions, 1, 0), ElementType::int64);
  return node.add(ops::pool_regions, {node.input(0), slice_on(node, regions, 1, 1, to_the_end), images},
                  RegionBins{node.integers("pooled_shape"), node.real("spatial_scale", 1)});
}

Value* non_max_suppression(NodeContext& node) {
  Value* boxes = node.input(0);
  if (node.flag("center_point_box")) {
    Value* centres = slice_on(node, boxes, 2, 0, 2);
    Value* halves = node.add(ops::mul, {slice_on(node, boxes, 2, 2, to_the_end), scalar(node, 0.5, boxes)});
    boxes = join_on(node, {node.add(ops::sub, {centres, halves}), node.add(ops::add, {centres, halves})}, 2);
  }
  return node.add(ops::non_max_suppression, {boxes, node.input(1), node.optional_input(2),
                                             node.optional_input(3), node.optional_input(4)});
}

// Negative padding crops. An odd element is added or dropped at the end.
Value* center_crop_pad(NodeContext& node) {
  Value* x = node.input(0);
  const Shape axes = node.has("axes") ? node.integers("axes") : counting(0, rank_of(x));
  std::vector<Value*> sizes = {list(node, {})};
  for (const int64_t axis : axes) sizes.push_back(size_on(node, x, axis));
  Value* growth =
      node.add(ops::sub, {cast(node, node.input(1), ElementType::int64), join_on(node, sizes, 0)});
  Value* begins = node.add(ops::div, {growth, scalar(node, 2, growth)});
  Value* pads = join_on(node, {begins, node.add(ops::sub, {growth, begins})}, 0);
  return node.add(ops::pad, {x, pads, nullptr, list(node, axes)});
}

enum class PixelFormat : std::uint8_t { rgb, bgr, grey };

Value* image_decoder(NodeContext& node) {
  const auto format = node.choice<PixelFormat>(
      "pixel_format",
      {{"RGB", PixelFormat::rgb}, {"BGR", PixelFormat::bgr}, {"Grayscale", PixelFormat::grey}});
  Value* image = node.add(ops::decode_image, node.inputs(), DecodeImageAttributes{.channels = 3});
  if (format == PixelFormat::rgb) return image;
  if (format == PixelFormat::bgr) return slice_on(node, image, 2, -1, -to_the_end, -1);
  // The luma of BT.601 in 16-bit fixed point, which float32 holds exactly.
  Value* weights = node.constant(Tensor::from_integers(ElementType::float32, {3, 1}, {19595, 38470, 7471}));
  Value* luma = node.add(ops::mat_mul, {cast(node, image, ElementType::float32), weights});
  return cast(node, with_scalar(node, ops::div, with_scalar(node, ops::add, luma, 1 << 15), 1 << 16),
              ElementType::uint8);
}

}  // namespace

ConverterTable vision_converters() {
  return {
      {"AffineGrid", affine_grid},  {"CenterCropPad", center_crop_pad},
      {"GridSample", grid_sample},  {"ImageDecoder", image_decoder},
      {"MaxRoiPool", max_roi_pool}, {"NonMaxSuppression", non_max_suppression},
      {"RoiAlign", roi_align},
  };
}

}  // namespace graphmill::onnx
