// tf.data's datasets. Those that differ only in how TensorFlow schedules them become the same op.
#include "import/tensorflow/converters/dataset_functions.h"
#include "ops/data/decoding.h"
#include "ops/data/grouping.h"
#include "ops/data/ops.h"
#include "ops/data/packing.h"
#include "ops/shape/movement.h"
#include "ops/shape/shape.h"
#include "ops/state/random.h"

namespace graphmill::tensorflow {
namespace {

// TensorFlow's choice depends on the machine's cores, and the order of elements here must not.
constexpr int64_t automatic_cycle_length = 16;

Value* add_dataset(NodeContext& node, const Op& op, Values inputs, std::vector<Subgraph> graphs = {}) {
  return node.add(op, std::move(inputs),
                  DatasetAttributes{.types = declared_components(node), .graphs = std::move(graphs)});
}

bool is_known_as(const NodeContext& node, int index, int64_t value) {
  const std::optional<Tensor> known = node.known_input(index);
  return known && known->size() == 1 && is_integer(known->type) && known->integer_at(0) == value;
}

// For an op that has the node's first inputs, or all.
template <const Op& op, int inputs = any_number>
Outputs plain(NodeContext& node) {
  return {add_dataset(node, op, inputs == any_number ? node.inputs() : node.inputs(0, inputs))};
}

Outputs pass_on(NodeContext& node) {
  return {node.input(0)};
}

Outputs unused_handle(NodeContext& node) {
  return {node.scalar(0), node.scalar(0)};
}

Outputs matching_files(NodeContext& node) {
  return {add_dataset(node, ops::slice_dataset, {node.add(ops::matching_files, {node.input(0)})})};
}

Outputs tfrecords_from_offsets(NodeContext& node) {
  return {add_dataset(node, ops::tfrecord_dataset, {node.input(0), node.input(1), node.input(3)})};
}

Outputs fixed_length_records(NodeContext& node) {
  Value* compression = node.input_count() > 5 ? node.input(5) : node.string("");
  return {
      add_dataset(node, ops::fixed_length_dataset, joined({node.input(0), compression}, node.inputs(1, 3)))};
}

// The two seeds from `first` on, whether each pass has its own, and whether the model gives none. Then each
// dataset that the node makes has its own too.
Values seeds(NodeContext& node, int first, Value* reseeds) {
  if (!is_known_as(node, first, 0) || !is_known_as(node, first + 1, 0))
    return joined(node.inputs(first, 2), {reseeds, node.scalar(0)});
  return {node.scalar(seed_of_name(node.name())),
          node.add(ops::advance_counter, {node.scalar(1)},
                   CounterAttributes{.name = node.name(), .is_unseeded = true}),
          reseeds, node.scalar(1)};
}

// In place of its handle flow those four numbers.
Outputs seed_generator(NodeContext& node) {
  Values parts = seeds(node, 0, node.input_count() > 2 ? node.input(2) : node.scalar(1));
  for (Value*& part : parts)
    part = node.add(ops::reshape, {node.term(part).cast(ElementType::int64), node.vector({1})});
  return {node.add(ops::concat, parts), node.scalar(0)};
}

// `generator` is the position of a seed generator, which the node may lack or which may be a dummy.
Values seeding(NodeContext& node, int first_seed, int generator, bool reseeds) {
  if (generator >= node.input_count() || !node.input(generator)->type().has_rank(1))
    return seeds(node, first_seed, node.scalar(reseeds ? 1 : 0));
  Values parts(4);
  for (int index = 0; Value * &part : parts) part = node.input(generator).at(index++);
  return parts;
}

template <int generator>
Outputs shuffle_dataset(NodeContext& node) {
  const Values rest = seeding(node, 2, generator, node.flag("reshuffle_each_iteration", true));
  return {add_dataset(node, ops::shuffle_dataset, joined(node.inputs(0, 2), rest))};
}

Outputs shuffle_and_repeat(NodeContext& node) {
  return {add_dataset(node, ops::repeat_dataset, {shuffle_dataset<5>(node).front(), node.input(4)})};
}

Outputs random_numbers(NodeContext& node) {
  return {
      add_dataset(node, ops::random_dataset, seeding(node, 0, 2, node.flag("rerandomize_each_iteration")))};
}

// `drops` is the position of the choice to drop the remainder, which the first version lacks.
template <int drops>
Outputs batch(NodeContext& node) {
  Value* choice = drops < node.input_count() ? node.input(drops) : node.scalar(0);
  return {add_dataset(node, ops::batch_dataset, {node.input(0), node.input(1), choice})};
}

Outputs padded_batch(NodeContext& node) {
  const Values padding = node.inputs(2, 2 * std::ssize(node.list("Toutput_types").integers));
  Value* choice = std::ssize(padding) + 2 < node.input_count() ? node.inputs().back() : node.scalar(0);
  return {add_dataset(node, ops::batch_dataset, joined({node.input(0), node.input(1), choice}, padding))};
}

Values captures(const NodeContext& node) {
  return listed_inputs(node, 1, "Targuments");
}

// `settings` go between the dataset and the captures.
Value* add_calling(NodeContext& node, const Op& op, std::string_view function, const Values& settings = {}) {
  return add_dataset(node, op, joined(joined({node.input(0)}, settings), captures(node)),
                     {element_function(node, function, {}, captures(node))});
}

Outputs map(NodeContext& node) {
  return {add_calling(node, ops::map_dataset, "f")};
}

template <const Op& op>
Outputs with_predicate(NodeContext& node) {
  return {add_calling(node, op, "predicate")};
}

Outputs map_and_batch(NodeContext& node) {
  const int size = 1 + std::ssize(captures(node));
  return {add_dataset(node, ops::batch_dataset, {map(node).front(), node.input(size), node.input(size + 2)})};
}

Outputs flat_map(NodeContext& node) {
  return {add_calling(node, ops::interleave_dataset, "f", {node.scalar(1), node.scalar(1)})};
}

Outputs interleave(NodeContext& node) {
  const int cycle = 1 + std::ssize(captures(node));
  Value* length = is_known_as(node, cycle, -1) ? node.scalar(automatic_cycle_length) : node.input(cycle);
  return {add_calling(node, ops::interleave_dataset, "f", {length, node.input(cycle + 1)})};
}

Outputs scan_dataset(NodeContext& node) {
  const Values states = listed_inputs(node, 1, "Tstate");
  const Values rest = listed_inputs(node, 1 + std::ssize(states), "Targuments");
  return {add_dataset(node, ops::scan_dataset,
                      joined(joined({node.input(0), node.scalar(std::ssize(states))}, states), rest),
                      {element_function(node, "f", states, rest)})};
}

Subgraph function_of(const NodeContext& node, std::string_view attribute, const Types& types,
                     const Values& captured) {
  FunctionGraph function(node, attribute);
  const Values parameters = function.add_components(types);
  return function.finish(function.call(joined(parameters, function.add_captures(captured))));
}

Outputs group_by_window(NodeContext& node) {
  const Values for_key = listed_inputs(node, 1, "Tkey_func_other_arguments");
  const Values for_group = listed_inputs(node, 1 + std::ssize(for_key), "Treduce_func_other_arguments");
  const Values for_size = listed_inputs(node, 1 + std::ssize(for_key) + std::ssize(for_group),
                                        "Twindow_size_func_other_arguments");
  const Values settings = {node.input(0), node.scalar(std::ssize(for_key)),
                           node.scalar(std::ssize(for_group))};
  const TensorType key{ElementType::int64, Dims{}};
  return {add_dataset(node, ops::group_dataset,
                      joined(joined(settings, for_key), joined(for_group, for_size)),
                      {element_function(node, "key_func", {}, for_key),
                       function_of(node, "reduce_func", {key, {ElementType::handle, Dims{}}}, for_group),
                       function_of(node, "window_size_func", {key}, for_size)})};
}

// As strings, sparse tensors would have TensorFlow's bytes, which a user can see.
void require_variant(const NodeContext& node, std::string_view attribute) {
  if (node.type(attribute, ElementType::string) != ElementType::handle)
    fail(ErrorKind::unsupported, "sparse tensors can be serialised only as a dataset's components");
}

Outputs pack_sparse(NodeContext& node) {
  require_variant(node, "out_type");
  return {node.add(ops::pack_sparse, node.inputs())};
}

Outputs unpack_sparse(NodeContext& node) {
  require_variant(node, "Tserialized");
  return node.add_all(ops::unpack_sparse, node.inputs(), UnpackSparseAttributes{node.type("dtype")});
}

}  // namespace

void add_dataset_converters(ConverterTable& table) {
  const auto add = [&](const Converter& converter, std::initializer_list<std::string_view> names) {
    for (const std::string_view name : names) table[name] = converter;
  };
  add({plain<ops::list_dataset>}, {"TensorDataset", "ListDataset"});
  add({plain<ops::slice_dataset>}, {"TensorSliceDataset"});
  add({plain<ops::range_dataset>}, {"RangeDataset"});
  add({random_numbers}, {"RandomDataset", "RandomDatasetV2", "ExperimentalRandomDataset"});
  add({matching_files}, {"MatchingFilesDataset", "ExperimentalMatchingFilesDataset"});
  add({plain<ops::tfrecord_dataset, 2>}, {"TFRecordDataset"});
  add({tfrecords_from_offsets}, {"TFRecordDatasetV2"});
  add({plain<ops::text_line_dataset, 2>}, {"TextLineDataset"});
  add({fixed_length_records}, {"FixedLengthRecordDataset", "FixedLengthRecordDatasetV2"});

  add({plain<ops::take_dataset>}, {"TakeDataset"});
  add({plain<ops::skip_dataset>}, {"SkipDataset"});
  add({plain<ops::repeat_dataset>}, {"RepeatDataset"});
  add({plain<ops::shard_dataset>}, {"ShardDataset"});
  add({plain<ops::zip_dataset>}, {"ZipDataset"});
  add({plain<ops::concatenate_dataset>}, {"ConcatenateDataset"});
  add({plain<ops::cache_dataset, 1>}, {"CacheDataset", "CacheDatasetV2"});
  add({plain<ops::counted_dataset>}, {"AssertCardinalityDataset"});
  add({plain<ops::lenient_dataset>}, {"IgnoreErrorsDataset", "ExperimentalIgnoreErrorsDataset"});
  add({shuffle_dataset<4>}, {"ShuffleDataset", "ShuffleDatasetV3"});
  add({shuffle_dataset<2>}, {"ShuffleDatasetV2"});
  add({shuffle_and_repeat}, {"ShuffleAndRepeatDataset", "ShuffleAndRepeatDatasetV2"});
  add({seed_generator, "handle deleter"}, {"AnonymousSeedGenerator", "AnonymousRandomSeedGenerator"});
  add({unused_handle, "handle deleter"}, {"DummySeedGenerator", "DummyMemoryCache", "AnonymousMemoryCache"});

  add({batch<2>}, {"BatchDataset", "BatchDatasetV2"});
  add({batch<3>}, {"ParallelBatchDataset"});
  add({padded_batch}, {"PaddedBatchDataset", "PaddedBatchDatasetV2"});
  add({plain<ops::unbatch_dataset>}, {"UnbatchDataset", "ExperimentalUnbatchDataset"});
  add({plain<ops::window_dataset>}, {"WindowDataset"});
  add({pack_sparse}, {"SerializeSparse"});
  add({unpack_sparse, "sparse_indices sparse_values sparse_shape"}, {"DeserializeSparse"});

  constexpr VariableUse reads = VariableUse::reads_or_forwards;
  add({map, "", reads},
      {"MapDataset", "ParallelMapDataset", "ParallelMapDatasetV2", "ExperimentalMapDataset"});
  add({map_and_batch, "", reads},
      {"MapAndBatchDataset", "MapAndBatchDatasetV2", "ExperimentalMapAndBatchDataset"});
  add({with_predicate<ops::filter_dataset>, "", reads}, {"FilterDataset", "ParallelFilterDataset"});
  add({with_predicate<ops::take_while_dataset>, "", reads},
      {"TakeWhileDataset", "ExperimentalTakeWhileDataset"});
  add({scan_dataset, "", reads}, {"ScanDataset", "ExperimentalScanDataset"});
  add({group_by_window, "", reads}, {"GroupByWindowDataset", "ExperimentalGroupByWindowDataset"});
  add({flat_map, "", reads}, {"FlatMapDataset"});
  add({interleave, "", reads},
      {"InterleaveDataset", "ParallelInterleaveDataset", "ParallelInterleaveDatasetV2",
       "ParallelInterleaveDatasetV3", "ParallelInterleaveDatasetV4", "LegacyParallelInterleaveDatasetV2",
       "ExperimentalParallelInterleaveDataset"});

  add({pass_on}, {"PrefetchDataset", "OptionsDataset", "ModelDataset", "OptimizeDataset", "OptimizeDatasetV2",
                  "FinalizeDataset", "RewriteDataset", "MaxIntraOpParallelismDataset",
                  "PrivateThreadPoolDataset", "ExperimentalMaxIntraOpParallelismDataset",
                  "ExperimentalPrivateThreadPoolDataset", "NonSerializableDataset", "AssertNextDataset",
                  "AssertPrevDataset", "WrapDatasetVariant", "UnwrapDatasetVariant"});
}

}  // namespace graphmill::tensorflow
