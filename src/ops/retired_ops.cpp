#include "ops/retired_ops.h"

#include <array>

#include "ops/compose/images.h"
#include "ops/compose/rewrite_composer.h"
#include "ops/image/detection.h"
#include "ops/indexing/search.h"
#include "ops/strings/strings.h"

namespace graphmill {
namespace {

using compose::Composer;
using Values = std::vector<Value*>;

struct ResizeImageAttributes {
  Interpolation interpolation = Interpolation::nearest;
  bool align_corners = false;
  bool half_pixel_centres = false;
  void visit(AttributeVisitor& visitor) {
    visitor.choice("interpolation", interpolation, {"nearest", "linear", "cubic"});
    visitor.field("align_corners", align_corners);
    visitor.field("half_pixel_centres", half_pixel_centres);
  }
};

struct SplitWordsAttributes {
  std::string separator;
  int64_t max_splits = -1;
  void visit(AttributeVisitor& visitor) {
    visitor.field("separator", separator);
    visitor.field("most_splits", max_splits);
  }
};

struct UniqueSlicesAttributes {
  int64_t axis = 0;
  bool is_sorted = true;
  void visit(AttributeVisitor& visitor) {
    visitor.field("axis", axis);
    visitor.field("sorted", is_sorted);
  }
};

ResizeAttributes resizing_of(const Attributes& attributes) {
  const auto& old = attributes.as<ResizeImageAttributes>();
  return compose::image_resizing(old.interpolation, old.align_corners, old.half_pixel_centres);
}

Values resize_image(Composer& composer, const Values& inputs, const Attributes& attributes) {
  return {resize_images(composer.term(inputs[0]), composer.term(inputs[1]), resizing_of(attributes))};
}

Values resize_image_gradient(Composer& composer, const Values& inputs, const Attributes& attributes) {
  return {composer.add(ops::resize_gradient, inputs, resizing_of(attributes))};
}

Values select_boxes(Composer& composer, const Values& inputs, const Attributes& /*attributes*/) {
  return {composer.add(ops::non_max_suppression, inputs)};
}

Values suppress_boxes(Composer& composer, const Values& inputs, const Attributes& /*attributes*/) {
  const auto input = [&](int index) { return composer.term(inputs[index]); };
  return compose::suppress_boxes(input(0), input(1), input(2), input(3), input(4), input(5));
}

Values split_words(Composer& composer, const Values& inputs, const Attributes& attributes) {
  const auto& old = attributes.as<SplitWordsAttributes>();
  return composer.add_all(
      ops::string_split, {inputs[0], composer.string(old.separator)},
      StringSplitAttributes{.max_splits = old.max_splits, .trims = true, .is_dense = true});
}

Values unique_slices(Composer& composer, const Values& inputs, const Attributes& attributes) {
  const auto& old = attributes.as<UniqueSlicesAttributes>();
  return composer.add_all(
      ops::unique, inputs,
      UniqueAttributes{.axis = old.axis, .is_sorted = old.is_sorted, .nan_equals_nan = true});
}

Values find_sorted(Composer& composer, const Values& inputs, const Attributes& /*attributes*/) {
  return {composer.add(ops::search_sorted, inputs, SearchSortedAttributes{.is_exact = true})};
}

// The type rule of a retired op is that of its expansion, which is tried in a graph of its own.
template <auto expand>
void infer_by_expanding(TypeContext& context) {
  Graph graph;
  Values inputs;
  for (const auto& [type, constant] : context.inputs) {
    inputs.push_back(type == nullptr       ? nullptr
                     : constant != nullptr ? &graph.add_constant({*constant})
                                           : &graph.add_input("", *type));
  }
  Rewriter rewriter(graph);
  compose::RewriteComposer composer(rewriter);
  for (const Value* output : expand(composer, inputs, context.fields)) context.add_output(output->type());
}

template <auto expand>
constexpr RetiredOp retired(std::string_view name, std::string_view inputs,
                            Attributes (*defaults)() = nullptr) {
  return {.op = {.name = name,
                 .inputs = inputs,
                 .default_attributes = defaults,
                 .infer = infer_by_expanding<expand>},
          .expand = expand};
}

}  // namespace

std::span<const RetiredOp> retired_ops() {
  static constexpr std::array table = {
      retired<find_sorted>("FindSorted", "sorted, x"),
      retired<resize_image>("ResizeImage", "images, size", defaults_of<ResizeImageAttributes>),
      retired<resize_image_gradient>("ResizeImageGradient", "gradient, size",
                                     defaults_of<ResizeImageAttributes>),
      retired<select_boxes>("SelectBoxes", "boxes, scores, most?, overlap_limit?, score_limit?"),
      retired<split_words>("SplitWords", "x", defaults_of<SplitWordsAttributes>),
      retired<suppress_boxes>("SuppressBoxes", "boxes, scores, most, overlap_limit, score_limit, sigma"),
      retired<unique_slices>("UniqueSlices", "x", defaults_of<UniqueSlicesAttributes>),
  };
  return table;
}

}  // namespace graphmill
