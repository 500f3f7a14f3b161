// Resize, and Upsample, which it replaced.
#include "ops/resize.h"

#include "import/onnx/converters.h"
#include "ops/binary.h"

namespace graphmill::onnx {
namespace {

Interpolation read_interpolation(NodeContext& node) {
  return node.choice<Interpolation>("mode", {{"nearest", Interpolation::nearest},
                                             {"linear", Interpolation::linear},
                                             {"bilinear", Interpolation::linear},
                                             {"cubic", Interpolation::cubic}});
}

// As before opset 11, when coordinates and rounding were not yet a choice.
Value* resize_asymmetric(NodeContext& node, Value* x, Value* scales, NearestRounding rounding) {
  return node.add(ops::resize, {x, scales},
                  ResizeAttributes{read_interpolation(node), Coordinates::asymmetric, rounding});
}

Value* upsample(NodeContext& node) {
  Value* scales = nullptr;
  if (node.opset() >= 9) {
    scales = node.input(1);
  } else {
    const std::vector<double> values =
        node.has("scales") ? node.reals("scales")
                           : std::vector<double>{1, 1, node.real("height_scale"), node.real("width_scale")};
    scales = node.constant(Tensor::from_doubles(ElementType::float32, {std::ssize(values)}, values));
  }
  return resize_asymmetric(node, node.input(0), scales, NearestRounding::floor);
}

bool may_shrink(const Value* scales) {
  const Tensor* values = scales->constant();
  for (int64_t axis = 0; values != nullptr && axis < values->size(); ++axis) {
    if (values->double_at(axis) < 1) return true;
  }
  return values == nullptr;
}

// Opset 10's nearest neighbour rounds up on the axes that shrink, and down on those that grow.
Value* early_resize(NodeContext& node) {
  Value* x = node.input(0);
  Value* scales = node.input(1);
  if (read_interpolation(node) == Interpolation::nearest && may_shrink(scales)) {
    Value* one = scalar(node, 1, scales);
    x = resize_asymmetric(node, x, node.add(ops::min, {scales, one}), NearestRounding::ceil);
    scales = node.add(ops::max, {scales, one});
  }
  return resize_asymmetric(node, x, scales, NearestRounding::floor);
}

// In opset 11, an empty tensor is the only way to leave the scales out.
Value* unless_empty(Value* value) {
  return value != nullptr && value->type().constant_shape() == Shape{0} ? nullptr : value;
}

Value* resize(NodeContext& node) {
  if (node.opset() < 11) return early_resize(node);
  const ResizeAttributes attributes{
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
  Value* crop = node.optional_input(1);
  return node.add(ops::resize,
                  {node.input(0), unless_empty(node.optional_input(2)), unless_empty(node.optional_input(3)),
                   attributes.coordinates == Coordinates::tf_crop_and_resize ? crop : nullptr},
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
