// The ops that parse tf.train.Example records. Each becomes one parse, and then one op for each feature.
#include "import/tensorflow/node_context.h"
#include "ops/example.h"
#include "ops/indexing.h"

namespace graphmill::tensorflow {
namespace {

using Values = std::vector<Value*>;

struct Features {
  Values sparse_keys;
  Values dense_keys;
  Values ragged_keys;
  int first_default = 0;
};

Value* dense_feature(NodeContext& node, Value* examples, const Features& features, size_t index) {
  const auto& shapes = node.list("dense_shapes").shapes;
  if (index >= shapes.size() || !shapes[index])
    fail(ErrorKind::bad_model, "dense feature {} has no shape", index);
  DenseFeatureAttributes attributes;
  for (const Dim& size : *shapes[index]) attributes.shape.push_back(size.is_constant() ? size.value() : -1);
  return node.add(ops::dense_feature,
                  {examples, features.dense_keys[index], node.input(features.first_default + index)},
                  attributes);
}

ElementType listed_type(const NodeContext& node, std::string_view attribute, size_t index) {
  const Shape& types = node.list(attribute).integers;
  if (index >= types.size()) fail(ErrorKind::bad_model, "the attribute '{}' is too short", attribute);
  return element_type_of(types[index]);
}

std::vector<Values> sparse_features(NodeContext& node, Value* examples, const Values& keys,
                                    std::string_view types) {
  std::vector<Values> features(keys.size());
  for (size_t index = 0; index < keys.size(); ++index) {
    features[index] = node.add_all(ops::sparse_feature, {examples, keys[index]},
                                   FeatureAttributes{listed_type(node, types, index)});
  }
  return features;
}

Outputs parse(NodeContext& node, const Features& features) {
  Value* examples = node.add(ops::parse_examples, {node.input(0)});
  const std::vector<Values> sparse = sparse_features(node, examples, features.sparse_keys, "sparse_types");
  const std::vector<Values> ragged =
      sparse_features(node, examples, features.ragged_keys, "ragged_value_types");
  Outputs outputs;
  for (int part = 0; part < 3; ++part) {
    for (const Values& feature : sparse) outputs.push_back(feature[part]);
  }
  for (size_t index = 0; index < features.dense_keys.size(); ++index)
    outputs.push_back(dense_feature(node, examples, features, index));
  for (const Values& feature : ragged) outputs.push_back(feature[1]);
  for (size_t index = 0; index < ragged.size(); ++index)
    outputs.push_back(node.cast(ragged[index][3], listed_type(node, "ragged_split_types", index)));
  return outputs;
}

Outputs parse_with_key_inputs(NodeContext& node) {
  const Values sparse = node.inputs(2, node.integer("Nsparse"));
  const Values dense = node.inputs(2 + sparse.size(), node.integer("Ndense"));
  return parse(node, {sparse, dense, {}, static_cast<int>(2 + sparse.size() + dense.size())});
}

Outputs parse_with_key_vectors(NodeContext& node) {
  const auto keys = [&](int input, std::string_view types) {
    Values values(node.list(types).integers.size());
    for (size_t index = 0; index < values.size(); ++index)
      values[index] =
          node.add(ops::gather, {node.input(input), node.integers(Shape(1, index))}, AxisAttributes{});
    return values;
  };
  return parse(node, {keys(2, "sparse_types"), keys(3, "Tdense"), keys(4, "ragged_value_types"), 5});
}

Outputs parse_with_key_attributes(NodeContext& node) {
  const auto keys = [&](std::string_view attribute) {
    Values values;
    for (const std::string& key : node.list(attribute).texts)
      values.push_back(node.constant(Tensor::from_strings({}, {key})));
    return values;
  };
  return parse(node, {keys("sparse_keys"), keys("dense_keys"), {}, 1});
}

}  // namespace

void add_example_converters(ConverterTable& table) {
  table["ParseExample"] = {
      parse_with_key_inputs,
      "sparse_indices*Nsparse sparse_values*Nsparse sparse_shapes*Nsparse dense_values*Tdense"};
  table["ParseExampleV2"] = {
      parse_with_key_vectors,
      "sparse_indices*num_sparse sparse_values*num_sparse sparse_shapes*num_sparse "
      "dense_values*Tdense ragged_values*ragged_value_types ragged_row_splits*ragged_split_types"};
  table["ParseSingleExample"] = {
      parse_with_key_attributes,
      "sparse_indices*num_sparse sparse_values*num_sparse sparse_shapes*num_sparse dense_values*Tdense"};
}

}  // namespace graphmill::tensorflow
