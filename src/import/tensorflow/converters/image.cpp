// Resizing, cropping, contrast and non-maximum suppression.
#include "ops/image/image.h"

#include "import/tensorflow/node_context.h"
#include "ops/compose/images.h"
#include "ops/shape/movement.h"

namespace graphmill::tensorflow {
namespace {

Term floats_at(NodeContext& node, int index) {
  return node.input(index).cast(ElementType::float32);
}

template <Interpolation interpolation>
Outputs resize(NodeContext& node) {
  const Term images = interpolation == Interpolation::nearest ? node.input(0) : floats_at(node, 0);
  return {resize_images(
      images, node.input(1),
      compose::image_resizing(interpolation, node.flag("align_corners"), node.flag("half_pixel_centers")))};
}

Outputs crop_and_resize(NodeContext& node) {
  const std::string method = node.text("method", "bilinear");
  if (method != "bilinear" && method != "nearest")
    fail(ErrorKind::bad_model, "there is no method '{}'", method);
  const CropAndResizeAttributes attributes{.nearest = method == "nearest",
                                           .outside = node.real("extrapolation_value", 0)};
  return {floats_at(node, 0).apply(ops::crop_and_resize, node.inputs(1, 3), attributes)};
}

Outputs adjust_contrast(NodeContext& node) {
  const Term images = node.input(0);
  const Term mean = images.reduce(Reduction::mean, {-3, -2}).unsqueeze({-3, -2});
  return {((images - mean) * node.input(1).cast(images.element())) + mean};
}

// Each version adds inputs or outputs to the one before.
template <int version>
Outputs suppress(NodeContext& node) {
  const Term scores = floats_at(node, 1);
  const Term maximum = node.input(2);
  Outputs kept =
      suppress_boxes(floats_at(node, 0), scores, maximum,
                     version >= 2 ? node.input(3) : scores.scalar(node.real("iou_threshold", 0.5F)),
                     version >= 3 ? node.input(4) : scores.scalar(std::numeric_limits<float>::lowest()),
                     version >= 5 ? node.input(5) : scores.scalar(0));
  kept[1] = node.term(kept[1]).cast(node.input(1).element());
  kept.resize(version >= 5 ? 2 : 1);
  if (version < 4) return kept;
  const Term count = node.term(kept[0]).shape();
  if (node.flag("pad_to_max_output_size")) {
    const Term pads = concat({node.vector({0}), maximum.cast(ElementType::int64) - count});
    for (Value*& list : kept) list = node.add(ops::pad, {list, pads});
  }
  kept.push_back(count.apply(ops::squeeze).cast(ElementType::int32));
  return kept;
}

}  // namespace

void add_image_converters(ConverterTable& table) {
  table.insert({
      {"AdjustContrastv2", {adjust_contrast}},
      {"CropAndResize", {crop_and_resize}},
      {"NonMaxSuppression", {suppress<1>}},
      {"NonMaxSuppressionV2", {suppress<2>}},
      {"NonMaxSuppressionV3", {suppress<3>}},
      {"NonMaxSuppressionV4", {suppress<4>, "selected_indices valid_outputs"}},
      {"NonMaxSuppressionV5", {suppress<5>, "selected_indices selected_scores valid_outputs"}},
      {"ResizeBicubic", {resize<Interpolation::cubic>}},
      {"ResizeBilinear", {resize<Interpolation::linear>}},
      {"ResizeNearestNeighbor", {resize<Interpolation::nearest>}},
  });
}

}  // namespace graphmill::tensorflow
