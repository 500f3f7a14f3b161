// Random ops. With a seed of their own they give TensorFlow's numbers.
#include "ops/state/random.h"

#include "import/tensorflow/node_context.h"

namespace graphmill::tensorflow {
namespace {

// The blocks that TensorFlow sets aside for each element of a stateful op.
constexpr double blocks_per_element = 256;

struct Stream {
  Term key;
  Term counter;
  // The first of the node's inputs after those that gave the stream.
  int next_input;
};

Term unsigned_list(NodeContext& node, const Shape& values) {
  return node.vector(values).cast(ElementType::uint64);
}

Stream stateful_stream(NodeContext& node, int index, Term blocks) {
  const int64_t second_seed = node.integer("seed2", 0);
  int64_t seed = node.integer("seed", 0);
  const bool is_unseeded = seed == 0 && second_seed == 0;
  if (is_unseeded) seed = seed_of_name(node.name());
  const Term used = blocks.apply(ops::advance_counter, {},
                                 CounterAttributes{.name = node.name(), .is_unseeded = is_unseeded});
  return {unsigned_list(node, {seed}), concat({used, unsigned_list(node, {second_seed})}), index};
}

// The seed is scrambled by one block under a fixed key.
Stream seeded_stream(NodeContext& node, int index) {
  const Term mixed = node.vector({2}).apply(
      ops::random, {unsigned_list(node, {0x02461e293ec8f720}), node.input(index).cast(ElementType::uint64)},
      RandomAttributes{.element = ElementType::uint64});
  return {mixed.gather({0}), concat({unsigned_list(node, {0}), mixed.gather({1})}), index + 1};
}

constexpr int64_t philox = 1;
constexpr int64_t any_algorithm = 3;

Stream keyed_stream(NodeContext& node, int index) {
  const Shape algorithm = node.required_integers(index + 2, "the algorithm");
  if (algorithm != Shape{philox} && algorithm != Shape{any_algorithm})
    fail(ErrorKind::unsupported, "only the Philox algorithm is supported");
  return {node.input(index), node.input(index + 1).gather({0, 1}), index + 3};
}

// A stateless op's stream comes from its inputs from `index` on. A stateful one uses up `blocks()`.
Stream stream_of(NodeContext& node, int index, const std::function<Term()>& blocks) {
  if (!node.op().starts_with("Stateless")) return stateful_stream(node, index, blocks());
  const bool has_key = node.op().ends_with("V2") || node.op() == "StatelessShuffle";
  return has_key ? keyed_stream(node, index) : seeded_stream(node, index);
}

Term divide_up(Term count, int divisor) {
  return (count + (divisor - 1)) / divisor;
}

template <Distribution distribution>
Outputs draw(NodeContext& node) {
  const Term shape = node.input(0).cast(ElementType::int64);
  const Stream stream =
      stream_of(node, 1, [&] { return shape.reduce(Reduction::product, {}) * blocks_per_element; });
  std::vector<Value*> inputs = node.inputs(stream.next_input, node.input_count() - stream.next_input);
  const bool is_full_range = node.op().find("FullInt") != std::string::npos;
  const ElementType element =
      inputs.empty() ? node.type("dtype", is_full_range ? ElementType::uint64 : ElementType::float32)
                     : inputs.front()->type().element;
  inputs.insert(inputs.begin(), {stream.key, stream.counter});
  return {
      shape.apply(ops::random, inputs, RandomAttributes{.distribution = distribution, .element = element})};
}

Outputs shuffle(NodeContext& node) {
  const Term x = node.input(0);
  if (node.input(0)->type().has_rank(0)) return {x};
  const Term length = x.size(0);
  const Stream stream = stream_of(node, 1, [&] { return divide_up(length - 1, 4); });
  const Term order = length.apply(
      ops::random, {stream.key, stream.counter},
      RandomAttributes{.distribution = Distribution::permutation, .element = ElementType::int64});
  return {x.gather(order)};
}

Outputs multinomial(NodeContext& node) {
  const Term logits = node.input(0);
  const Term batch = logits.size(0);
  const Term count = node.input(1).cast(ElementType::int64).unsqueeze({0});
  // Each fraction takes two words, and rows are rounded up to four fractions.
  const Stream stream =
      stream_of(node, 2, [&] { return batch * divide_up(count, 4) * (8 * blocks_per_element); });
  const Term fractions = concat({batch, count})
                             .apply(ops::random, {stream.key, stream.counter},
                                    RandomAttributes{.element = ElementType::float64});
  return {logits.apply(ops::pick_classes, {fractions}).cast(node.type("output_dtype", ElementType::int64))};
}

Outputs algorithm(NodeContext& node) {
  return {node.scalar(philox, ElementType::int32)};
}

Outputs key_and_counter(NodeContext& node) {
  const Stream stream = seeded_stream(node, 0);
  Outputs outputs{stream.key, stream.counter};
  if (node.op().ends_with("Alg")) outputs.push_back(algorithm(node).front());
  return outputs;
}

}  // namespace

void add_random_converters(ConverterTable& table) {
  for (const char* name :
       {"RandomUniform", "RandomUniformInt", "StatelessRandomUniform", "StatelessRandomUniformV2",
        "StatelessRandomUniformInt", "StatelessRandomUniformIntV2", "StatelessRandomUniformFullInt",
        "StatelessRandomUniformFullIntV2"})
    table[name] = {draw<Distribution::uniform>};
  for (const char* name : {"RandomStandardNormal", "StatelessRandomNormal", "StatelessRandomNormalV2"})
    table[name] = {draw<Distribution::normal>};
  for (const char* name : {"TruncatedNormal", "StatelessTruncatedNormal", "StatelessTruncatedNormalV2"})
    table[name] = {draw<Distribution::truncated_normal>};
  table.insert({
      {"Multinomial", {multinomial}},
      {"RandomShuffle", {shuffle}},
      {"StatelessMultinomial", {multinomial}},
      {"StatelessRandomGetAlg", {algorithm}},
      {"StatelessRandomGetKeyCounter", {key_and_counter, "key counter"}},
      {"StatelessRandomGetKeyCounterAlg", {key_and_counter, "key counter alg"}},
      {"StatelessShuffle", {shuffle}},
  });
}

}  // namespace graphmill::tensorflow
