// Resize, and Upsample, which it replaced.
#include "ops/image/resize.h"

#include "import/onnx/converters.h"

namespace graphmill::onnx {
namespace {

Interpolation read_interpolation(NodeContext& node) {
  return node.choice<Interpolation>("mode", {{"nearest", Interpolation::nearest},
                                             {"linear", Interpolation::linear},
                                             {"bilinear", Interpolation::linear},
                                             {"cubic", Interpolation::cubic}});
}

// As before opset 11, when coordinates and rounding were not yet a choice.
ResizeAttributes early_attributes(NodeContext& node) {
  return {.interpolation = read_interpolation(node),
          .coordinates = Coordinates::asymmetric,
          .rounding = NearestRounding::floor,
          .copies_same_shape = true};
}

Term upsample(NodeContext& node) {
  Term scales;
  if (node.opset() >= 9) {
    scales = node.input(1);
  } else {
    const std::vector<double> values =
        node.has("scales") ? node.reals("scales")
                           : std::vector<double>{1, 1, node.real("height_scale"), node.real("width_scale")};
    scales = node.constant(Tensor::from_doubles(ElementType::float32, {std::ssize(values)}, values));
  }
  return node.add(ops::resize, {node.input(0), scales}, early_attributes(node));
}

bool may_shrink(const Value* scales) {
  const Tensor* values = scales->constant();
  for (int64_t axis = 0; values != nullptr && axis < values->size(); ++axis) {
    if (values->double_at(axis) < 1) return true;
  }
  return values == nullptr;
}

// Opset 10's nearest neighbour rounds up on the axes that shrink, and down on those that grow.
Term early_resize(NodeContext& node) {
  Term x = node.input(0);
  Term scales = node.input(1);
  ResizeAttributes attributes = early_attributes(node);
  if (attributes.interpolation == Interpolation::nearest && may_shrink(scales)) {
    // Neither step sees whether the whole changes the shape.
    attributes.copies_same_shape = false;
    ResizeAttributes shrinking = attributes;
    shrinking.rounding = NearestRounding::ceil;
    const Term one = scales.scalar(1);
    x = node.add(ops::resize, {x, min(scales, one)}, shrinking);
    scales = max(scales, one);
  }
  return node.add(ops::resize, {x, scales}, attributes);
}

// In opset 11, an empty tensor is the only way to leave the scales out.
Term unless_empty(Term value) {
  return value != nullptr && value->type().constant_shape() == Shape{0} ? nullptr : value;
}

Term resize(NodeContext& node) {
  if (node.opset() < 11) return early_resize(node);
  ResizeAttributes attributes{
      .interpolation = read_interpolation(node),
      .coordinates = node.choice<Coordinates>("coordinate_transformation_mode",
                                              {{"half_pixel", Coordinates::half_pixel},
                                               {"half_pixel_symmetric", Coordinates::half_pixel_symmetric},
                                               {"pytorch_half_pixel", Coordinates::pytorch_half_pixel},
                                               {"align_corners", Coordinates::align_corners},
                                               {"asymmetric", Coordinates::asymmetric},
                                               {"tf_half_pixel_for_nn", Coordinates::tf_half_pixel_for_nn},
                                               {"tf_crop_and_resize", Coordinates::tf_crop_and_resize}}),
      .rounding = node.choice<NearestRounding>("nearest_mode",
                                               {{"round_prefer_floor", NearestRounding::round_prefer_floor},
                                                {"round_prefer_ceil", NearestRounding::round_prefer_ceil},
                                                {"floor", NearestRounding::floor},
                                                {"ceil", NearestRounding::ceil}}),
      .cubic_coefficient = node.real("cubic_coeff_a", -0.75F),
      .exclude_outside = node.flag("exclude_outside"),
      .axes = node.integers("axes"),
      .antialias = node.flag("antialias"),
      .aspect_ratio =
          node.choice<AspectRatio>("keep_aspect_ratio_policy", {{"stretch", AspectRatio::stretch},
                                                                {"not_larger", AspectRatio::not_larger},
                                                                {"not_smaller", AspectRatio::not_smaller}}),
      .outside = node.real("extrapolation_value", 0)};
  const bool crops = attributes.coordinates == Coordinates::tf_crop_and_resize;
  attributes.copies_same_shape = !crops;
  const Term crop = node.optional_input(1);
  return node.add(ops::resize,
                  {node.input(0), unless_empty(node.optional_input(2)), unless_empty(node.optional_input(3)),
                   crops ? crop : nullptr},
                  attributes);
}

}  // namespace

ConverterTable resize_converters() {
  return {
      {"Resize", resize},
      {"Upsample", upsample},
  };
}

}  // namespace graphmill::onnx
