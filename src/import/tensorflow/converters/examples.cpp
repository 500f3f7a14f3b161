// The ops that parse tf.train.Example and SequenceExample records. Each becomes one parse, and then one op
// for each feature.
#include "import/tensorflow/node_context.h"
#include "ops/strings/example.h"

namespace graphmill::tensorflow {
namespace {

using Values = std::vector<Value*>;

struct Features {
  Values sparse_keys;
  Values dense_keys;
  Values ragged_keys;
  int first_default = 0;
  // Of the attributes' names.
  std::string prefix;
};

// An unknown size is -1.
Shape listed_shape(const NodeContext& node, std::string_view attribute, size_t index) {
  const auto& shapes = node.list(attribute).shapes;
  if (index >= shapes.size() || !shapes[index])
    fail(ErrorKind::bad_model, "dense feature {} has no shape", index);
  Shape shape;
  for (const Dim& size : *shapes[index]) shape.push_back(size.is_constant() ? size.value() : -1);
  return shape;
}

Value* dense_feature(NodeContext& node, Value* examples, const Features& features, size_t index) {
  return node.add(ops::dense_feature,
                  {examples, features.dense_keys[index], node.input(features.first_default + index)},
                  DenseFeatureAttributes{listed_shape(node, features.prefix + "dense_shapes", index)});
}

ElementType listed_type(const NodeContext& node, std::string_view attribute, size_t index) {
  const Shape& types = node.list(attribute).integers;
  if (index >= types.size()) fail(ErrorKind::bad_model, "the attribute '{}' is too short", attribute);
  return element_type_of(types[index]);
}

std::vector<Values> sparse_features(NodeContext& node, Value* examples, const Values& keys,
                                    std::string_view types, const Op& op = ops::sparse_feature) {
  std::vector<Values> features(keys.size());
  for (size_t index = 0; index < keys.size(); ++index) {
    features[index] =
        node.add_all(op, {examples, keys[index]}, FeatureAttributes{listed_type(node, types, index)});
  }
  return features;
}

// The first part of every feature, then the second, and so on.
void append_parts(Outputs& outputs, const std::vector<Values>& features, int parts) {
  for (int part = 0; part < parts; ++part) {
    for (const Values& feature : features) outputs.push_back(feature[part]);
  }
}

Outputs read_features(NodeContext& node, Value* examples, const Features& features) {
  const std::vector<Values> ragged =
      sparse_features(node, examples, features.ragged_keys, features.prefix + "ragged_value_types");
  Outputs outputs;
  append_parts(outputs,
               sparse_features(node, examples, features.sparse_keys, features.prefix + "sparse_types"), 3);
  for (size_t index = 0; index < features.dense_keys.size(); ++index)
    outputs.push_back(dense_feature(node, examples, features, index));
  for (const Values& feature : ragged) outputs.push_back(feature[1]);
  for (size_t index = 0; index < ragged.size(); ++index)
    outputs.push_back(
        node.term(ragged[index][3]).cast(listed_type(node, features.prefix + "ragged_split_types", index)));
  return outputs;
}

Outputs parse(NodeContext& node, const Features& features) {
  return read_features(node, node.add(ops::parse_examples, {node.input(0)}), features);
}

Outputs parse_with_key_inputs(NodeContext& node) {
  const Values sparse = node.inputs(2, node.integer("Nsparse"));
  const Values dense = node.inputs(2 + sparse.size(), node.integer("Ndense"));
  return parse(node, {sparse, dense, {}, static_cast<int>(2 + sparse.size() + dense.size())});
}

// The elements of an input, which has one for each of the attribute's types.
Values listed_items(NodeContext& node, int input, std::string_view types) {
  Values values(node.list(types).integers.size());
  for (size_t index = 0; index < values.size(); ++index)
    values[index] = node.input(input).gather(Shape(1, index));
  return values;
}

Outputs parse_with_key_vectors(NodeContext& node) {
  return parse(node, {listed_items(node, 2, "sparse_types"), listed_items(node, 3, "Tdense"),
                      listed_items(node, 4, "ragged_value_types"), 5});
}

Outputs parse_sequences(NodeContext& node) {
  if (!node.list("feature_list_ragged_value_types").integers.empty())
    fail(ErrorKind::unsupported, "ragged feature lists are not supported");
  Value* examples = node.add(ops::parse_examples, {node.input(0)});
  Outputs outputs =
      read_features(node, examples,
                    {listed_items(node, 2, "context_sparse_types"), listed_items(node, 3, "Tcontext_dense"),
                     listed_items(node, 4, "context_ragged_value_types"), 9, "context_"});
  constexpr std::string_view sparse_types = "feature_list_sparse_types";
  const Values sparse_keys = listed_items(node, 5, sparse_types);
  append_parts(outputs, sparse_features(node, examples, sparse_keys, sparse_types, ops::sparse_feature_list),
               3);
  constexpr std::string_view dense_types = "feature_list_dense_types";
  const Values keys = listed_items(node, 6, dense_types);
  const Values may_be_missing = listed_items(node, 8, dense_types);
  std::vector<Values> dense(keys.size());
  for (size_t index = 0; index < keys.size(); ++index) {
    dense[index] =
        node.add_all(ops::dense_feature_list, {examples, keys[index], may_be_missing[index]},
                     DenseListAttributes{.element = listed_type(node, dense_types, index),
                                         .shape = listed_shape(node, "feature_list_dense_shapes", index)});
  }
  append_parts(outputs, dense, 2);
  return outputs;
}

Outputs parse_with_key_attributes(NodeContext& node) {
  const auto keys = [&](std::string_view attribute) {
    Values values;
    for (const std::string& key : node.list(attribute).texts) values.push_back(node.string(key));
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
  table["ParseSequenceExampleV2"] = {
      parse_sequences,
      "context_sparse_indices*Ncontext_sparse context_sparse_values*Ncontext_sparse "
      "context_sparse_shapes*Ncontext_sparse context_dense_values*Tcontext_dense "
      "context_ragged_values*context_ragged_value_types context_ragged_row_splits*context_ragged_split_types "
      "feature_list_sparse_indices*Nfeature_list_sparse feature_list_sparse_values*Nfeature_list_sparse "
      "feature_list_sparse_shapes*Nfeature_list_sparse feature_list_dense_values*Nfeature_list_dense "
      "feature_list_dense_lengths*Nfeature_list_dense"};
  table["ParseSingleExample"] = {
      parse_with_key_attributes,
      "sparse_indices*num_sparse sparse_values*num_sparse sparse_shapes*num_sparse dense_values*Tdense"};
}

}  // namespace graphmill::tensorflow
