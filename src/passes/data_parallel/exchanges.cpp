// Copies a graph with the collective ops that its plan asks for. The nodes go in rounds: a round has all that
// can be done before the next sums are needed. Its terms fill buckets in the order in which they appear, and
// each bucket sets off once it is full.
#include <algorithm>
#include <map>

#include "ops/collective/batch_share.h"
#include "ops/collective/collective.h"
#include "ops/compose/term.h"
#include "ops/control/control_flow.h"
#include "ops/elementwise/special_functions.h"
#include "ops/reduction/reduction.h"
#include "ops/shape/shape.h"
#include "passes/common/splice.h"
#include "passes/data_parallel/facts.h"
#include "passes/data_parallel/unfolded.h"

namespace graphmill::parallel {
namespace {

using compose::Term;

// A message of this size takes far longer than its latency on any network.
constexpr int64_t full_bucket_bytes = 1 << 20;
constexpr size_t max_in_bucket = 1024;

struct Bucket {
  std::vector<Value*> terms;
  // Of the terms with constant shapes.
  int64_t bytes = 0;
  Node* start = nullptr;
};

const Op& unmarked(const Op& op) {
  if (&op == &ops::unfolded || &op == &ops::unfolded_size) return ops::identity;
  return &op == &ops::unfolded_shape ? ops::shape_of : op;
}

class Exchanger final : private compose::Composer {
 public:
  Exchanger(const Graph& original, const GraphPlan& plan, int& collectives)
      : original_(original), plan_(plan), collectives_(collectives) {}

  Graph run() {
    for (const std::vector<const Node*>& round : rounds()) {
      for (const Node* node : round) copy(*node);
      finish_buckets();
    }
    for (const Node* output : original_.outputs()) copy(*output);
    return std::move(graph_);
  }

 private:
  Exchange exchange_at(const Node& node, int index) const {
    const std::vector<Exchange>& inputs = plan_.nodes[node.id()].inputs;
    return inputs.empty() ? Exchange::none : inputs[index];
  }

  // Within a round, the nodes are in the order of their depth, so the last layer's gradient comes first.
  std::vector<std::vector<const Node*>> rounds() const {
    std::vector<size_t> numbers(original_.id_limit());
    std::vector<int> depths(original_.id_limit());
    std::vector<std::vector<const Node*>> rounds;
    for (const Node* node : original_.ordered_nodes()) {
      if (node->is(ops::output)) continue;
      const auto follow = [&](const Node& before, bool needs_sum) {
        numbers[node->id()] = std::max(numbers[node->id()], numbers[before.id()] + (needs_sum ? 1 : 0));
        depths[node->id()] = std::max(depths[node->id()], depths[before.id()] + 1);
      };
      for (const Node* before : node->control_inputs()) follow(*before, false);
      for (int index = 0; index < node->input_count(); ++index) {
        if (node->has_input(index))
          follow(node->input(index).producer(), exchange_at(*node, index) == Exchange::sum);
      }
      rounds.resize(std::max(rounds.size(), numbers[node->id()] + 1));
      rounds[numbers[node->id()]].push_back(node);
    }
    for (std::vector<const Node*>& round : rounds)
      std::ranges::stable_sort(round, {}, [&](const Node* node) { return depths[node->id()]; });
    return rounds;
  }

  Node& add_node(const Op& op, std::vector<Value*> inputs, Attributes attributes) override {
    return graph_.add(op, std::move(inputs), std::move(attributes));
  }

  // The edges give all ranks one order of collectives, whatever later passes make of the nodes between.
  void queue(Node& node) {
    if (last_collective_ != nullptr) graph_.add_control_edge(*last_collective_, node);
    last_collective_ = &node;
  }

  Value& add_collective(const Op& op, std::vector<Value*> inputs, Attributes attributes) {
    Value& value = *add(op, std::move(inputs), std::move(attributes));
    queue(value.producer());
    ++collectives_;
    return value;
  }

  void copy(const Node& node) {
    const NodePlan& plan = plan_.nodes[node.id()];
    std::vector<Value*> inputs = splice_.mapped_inputs(node);
    for (int index = 0; index < node.input_count(); ++index) {
      if (exchange_at(node, index) != Exchange::none)
        inputs[index] = &exchanged(node.input(index), exchange_at(node, index));
    }
    if (plan.change == Change::own_random_numbers) inputs[1] = &own_key(*inputs[1]);
    const int collectives_before = collectives_;
    Node& copy = graph_.add(unmarked(node.op()), std::move(inputs), attributes_for(node));
    if (collectives_ > collectives_before) queue(copy);
    copy.sources = node.sources;
    copy.stream_label = node.stream_label;
    copy.is_target = node.is_target;
    copies_[node.id()] = &copy;
    for (const Node* before : node.control_inputs()) graph_.add_control_edge(*copies_[before->id()], copy);
    for (int index = 0; index < node.output_count(); ++index) {
      const Value& value = node.output(index);
      copy.output(index).name = value.name;
      splice_.map(value, plan.change == Change::extreme_of_ranks ? extreme_of(copy) : copy.output(index));
      if (is_summed(value)) send(value);
    }
  }

  Attributes attributes_for(const Node& node) {
    const std::vector<GraphPlan>& plans = plan_.nodes[node.id()].graphs;
    if (plans.empty()) return node.fields();
    SubgraphAttributes attributes;
    for (size_t index = 0; index < plans.size(); ++index) {
      attributes.graphs.push_back(
          as_subgraph(add_exchanges(*subgraphs_of(node)[index], plans[index], collectives_)));
    }
    return attributes;
  }

  Value& own_key(Value& key) {
    constexpr int64_t well_mixed = 0x2545f4914f6cdd1d;
    return *apply(ops::bit_xor, term(&key), add(ops::own_rank, {}).cast(ElementType::uint64) * well_mixed);
  }

  Value& extreme_of(Node& reduce) {
    const bool is_max = reduce.attributes<ReduceAttributes>().reduction == Reduction::max;
    return add_collective(ops::all_reduce, {&reduce.output()},
                          RankReduceAttributes{is_max ? RankReduction::max : RankReduction::min});
  }

  bool is_summed(const Value& value) const {
    return std::ranges::any_of(
        value.uses(), [&](const Use& use) { return exchange_at(*use.node, use.index) == Exchange::sum; });
  }

  // A mean travels as a sum and a count.
  void send(const Value& value) {
    Value& own = splice_.mapped(value);
    if (!plan_.facts.at(&value).is_mean) {
      sent_[&value] = {&put_in_bucket(term(&own))};
      return;
    }
    const Node& mean = own.producer();
    auto attributes = mean.attributes<ReduceAttributes>();
    attributes.reduction = Reduction::sum;
    const Term sum = add(ops::reduce, mean.inputs(), attributes);
    const Term count = term(&mean.input(0)).element_count() / max(sum.element_count(), 1);
    sent_[&value] = {&put_in_bucket(sum), &put_in_bucket(count.cast(sum.element()))};
  }

  // Gives what travels.
  Value& put_in_bucket(Term addend) {
    ElementType element = is_float(addend.element()) ? ElementType::float32 : ElementType::int64;
    if (addend.element() == ElementType::float64) element = ElementType::float64;
    Value& sent = *addend.cast(element);
    Bucket& bucket = open_[element];
    bucket.terms.push_back(&sent);
    bucket.bytes += element_count(sent.type().constant_shape().value_or(Shape{0})) *
                    static_cast<int64_t>(size_of(element));
    if (bucket.bytes >= full_bucket_bytes || bucket.terms.size() == max_in_bucket) start(bucket);
    return sent;
  }

  void start(Bucket& bucket) {
    if (bucket.terms.empty()) return;
    BucketAttributes attributes{fmt::format("bucket{}", collectives_)};
    std::vector<Value*> inputs = {started_.empty() ? scalar(1, ElementType::boolean)
                                                   : term(&started_.back().start->output())};
    for (Value* term : bucket.terms) {
      attributes.types.push_back({term->type().element, term->type().shape});
      inputs.push_back(term);
    }
    bucket.start = &add_collective(ops::start_sums, std::move(inputs), attributes).producer();
    started_.push_back(std::exchange(bucket, {}));
  }

  void finish_buckets() {
    for (auto& [element, bucket] : open_) start(bucket);
    for (const Bucket& bucket : std::exchange(started_, {})) {
      Node& finish = graph_.add(ops::finish_sums, {&bucket.start->output()}, bucket.start->fields());
      queue(finish);
      for (int index = 0; index < finish.output_count(); ++index)
        sums_[bucket.terms[index]] = &finish.output(index);
    }
  }

  Value& exchanged(const Value& value, Exchange exchange) {
    Value*& result = exchanged_[{&value, exchange}];
    if (result != nullptr) return *result;
    const ElementType element = value.type().element;
    if (exchange == Exchange::sum) {
      const std::vector<Value*>& sent = sent_.at(&value);
      result = sums_.at(sent.front());
      if (sent.size() > 1) result = term(result) / term(sums_.at(sent.back()));
    } else if (exchange == Exchange::count) {
      result = term(&splice_.mapped(value)) * add(ops::batch_count, {}).cast(element);
    } else {
      result = &add_collective(ops::gather_shares, {&splice_.mapped(value)}, {});
    }
    result = term(result).cast(element);
    return *result;
  }

  const Graph& original_;
  const GraphPlan& plan_;
  int& collectives_;
  Graph graph_;
  Splice splice_{graph_};
  // By the original's node id.
  std::vector<Node*> copies_ = std::vector<Node*>(original_.id_limit());
  Node* last_collective_ = nullptr;
  std::map<ElementType, Bucket> open_;
  std::vector<Bucket> started_;
  std::unordered_map<const Value*, std::vector<Value*>> sent_;
  std::unordered_map<const Value*, Value*> sums_;
  std::map<std::pair<const Value*, Exchange>, Value*> exchanged_;
};

}  // namespace

Graph add_exchanges(const Graph& graph, const GraphPlan& plan, int& collectives) {
  return Exchanger(graph, plan, collectives).run();
}

}  // namespace graphmill::parallel
