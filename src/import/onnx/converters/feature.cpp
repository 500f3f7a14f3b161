// The ops of ai.onnx.ml that prepare features and labels.
#include <cmath>

#include "import/onnx/converters.h"
#include "import/onnx/ml_pieces.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/indexing/indexing.h"
#include "ops/indexing/search.h"
#include "ops/shape/movement.h"

namespace graphmill::onnx {
namespace {

Value* scaler(NodeContext& node) {
  Value* x = node.input(0);
  if (element_of(x) != ElementType::float64) x = cast(node, x, ElementType::float32);
  if (Value* offset = listed_constant(node, {"offset"}))
    x = node.add(ops::sub, {x, cast(node, offset, element_of(x))});
  if (Value* scale = listed_constant(node, {"scale"}))
    x = node.add(ops::mul, {x, cast(node, scale, element_of(x))});
  return cast(node, x, ElementType::float32);
}

Value* normalizer(NodeContext& node) {
  Value* x = cast(node, node.input(0), ElementType::float32);
  const int p = node.choice<int>("norm", {{"MAX", 0}, {"L1", 1}, {"L2", 2}});
  Value* axes = list(node, {-1});
  Value* norm = p == 0 ? reduce(node, Reduction::max, x, axes)
                       : root(node, reduce(node, Reduction::sum, absolute_power(node, x, p), axes), p);
  return node.add(
      ops::div,
      {x, node.add(ops::where, {with_scalar(node, ops::equal, norm, 0), scalar(node, 1, x), norm})});
}

Value* binarizer(NodeContext& node) {
  Value* x = widen(node, node.input(0));
  return cast(node, node.add(ops::less, {scalar(node, node.real("threshold", 0), x), x}),
              element_of(node.input(0)));
}

Value* imputer(NodeContext& node) {
  Value* x = node.input(0);
  const float real = node.real("replaced_value_float", 0);
  const int64_t integer = node.integer("replaced_value_int64", 0);
  Value* values = listed_constant(node, {"imputed_value_floats", "imputed_value_int64s"});
  if (length_of(values) == 0) fail(ErrorKind::bad_model, "the imputed values are missing");
  Value* missing = is_float(element_of(values))
                       ? scalar(node, real, x)
                       : node.constant(Tensor::from_integers(element_of(x), {}, {integer}));
  Value* is_missing = is_float(element_of(x)) && std::isnan(real) ? node.add(ops::is_nan, {x})
                                                                  : node.add(ops::equal, {x, missing});
  return node.add(ops::where, {is_missing, cast(node, values, element_of(x)), x});
}

Value* array_feature_extractor(NodeContext& node) {
  Value* x = node.input(0);
  if (rank_of(x) == 1) x = insert_axes(node, x, {0});
  return node.add(ops::gather, {x, reshape_to(node, node.input(1), {-1})}, AxisAttributes{-1});
}

// Each input is cut or padded to its width.
Value* feature_vectorizer(NodeContext& node) {
  std::vector<Value*> parts = node.inputs();
  const Shape widths = node.integers("inputdimensions");
  if (widths.size() != parts.size())
    fail(ErrorKind::bad_model, "there are {} widths for {} inputs", widths.size(), parts.size());
  for (size_t index = 0; index < parts.size(); ++index) {
    Value* x = cast(node, parts[index], ElementType::float32);
    x = node.add(ops::flatten, {x}, AxisAttributes{rank_of(x) > 1 ? 1 : 0});
    Value* lack = node.add(ops::sub, {list(node, {widths[index]}), size_on(node, x, 1)});
    parts[index] = node.add(ops::pad, {x, join_on(node, {list(node, {0, 0, 0}), lack}, 0)});
  }
  return join_on(node, parts, 1);
}

// The value of the last key that equals each element, or the fallback. All but the search folds into
// constants.
Value* look_up(NodeContext& node, Value* x, Value* keys, Value* values, Value* fallback) {
  if (keys == nullptr || values == nullptr || length_of(keys) != length_of(values))
    fail(ErrorKind::bad_model, "there must be a value for each key");
  const auto reversed = [&](Value* vector) { return slice_on(node, vector, 0, -1, -to_the_end, -1); };
  keys = reversed(cast(node, keys, element_of(x)));
  Value* order = node.add(ops::unique, {keys}, UniqueAttributes{.is_sorted = true, .nan_equals_nan = true});
  Value* table = join_on(node, {node.add(ops::gather, {reversed(values), order}), fallback}, 0);
  Value* places = node.add(ops::search_sorted, {node.add(ops::gather, {keys, order}), x},
                           SearchSortedAttributes{.is_exact = true});
  return node.add(ops::gather, {table, places});
}

Value* read_fallback(NodeContext& node, ElementType element) {
  const std::string text = node.text("default_string", "_Unused");
  const int64_t integer = node.integer("default_int64", -1);
  const float real = node.real("default_float", -0.0F);
  if (Value* listed = listed_constant(node, {"default_tensor"})) return reshape_to(node, listed, {1});
  if (element == ElementType::string) return node.constant(Tensor::from_strings({1}, {text}));
  return node.constant(is_float(element) ? Tensor::from_doubles(element, {1}, {real})
                                         : Tensor::from_integers(element, {1}, {integer}));
}

// The input's type decides the direction.
Value* map_either_way(NodeContext& node, Value* strings, Value* integers) {
  Value* x = node.input(0);
  if (element_of(x) == ElementType::string)
    return look_up(node, x, strings, integers, read_fallback(node, ElementType::int64));
  return look_up(node, x, integers, strings, read_fallback(node, ElementType::string));
}

Value* category_mapper(NodeContext& node) {
  return map_either_way(node, listed_constant(node, {"cats_strings"}),
                        listed_constant(node, {"cats_int64s"}));
}

Value* label_encoder(NodeContext& node) {
  if (Value* classes = listed_constant(node, {"classes_strings"}))
    return map_either_way(node, classes, list(node, counting(0, length_of(classes))));
  Value* keys = listed_constant(node, {"keys_tensor", "keys_strings", "keys_int64s", "keys_floats"});
  Value* values =
      listed_constant(node, {"values_tensor", "values_strings", "values_int64s", "values_floats"});
  return look_up(node, node.input(0), keys, values,
                 values != nullptr ? read_fallback(node, element_of(values)) : nullptr);
}

Value* one_hot_encoder(NodeContext& node) {
  Value* x = node.input(0);
  if (element_of(x) != ElementType::string) x = cast(node, x, ElementType::int64);
  Value* categories = listed_constant(node, {"cats_strings", "cats_int64s"});
  Value* numbers = list(node, counting(0, length_of(categories)));
  Value* count = list(node, {length_of(categories)});
  Value* indices = look_up(node, x, categories, numbers, count);
  // This fails on an unknown category.
  if (!node.flag("zeros", true)) indices = node.add(ops::gather, {numbers, indices});
  Value* off_and_on = node.constant(Tensor::from_integers(ElementType::float32, {2}, {0, 1}));
  return node.add(ops::one_hot, {indices, count, off_and_on}, AxisAttributes{-1});
}

}  // namespace

ConverterTable feature_converters() {
  return {
      {"ai.onnx.ml.ArrayFeatureExtractor", array_feature_extractor},
      {"ai.onnx.ml.Binarizer", binarizer},
      {"ai.onnx.ml.CategoryMapper", category_mapper},
      {"ai.onnx.ml.FeatureVectorizer", feature_vectorizer},
      {"ai.onnx.ml.Imputer", imputer},
      {"ai.onnx.ml.LabelEncoder", label_encoder},
      {"ai.onnx.ml.Normalizer", normalizer},
      {"ai.onnx.ml.OneHotEncoder", one_hot_encoder},
      {"ai.onnx.ml.Scaler", scaler},
  };
}

}  // namespace graphmill::onnx
