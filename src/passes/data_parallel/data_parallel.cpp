#include "passes/data_parallel/data_parallel.h"

#include <algorithm>

#include "base/error_context.h"
#include "flow/state_access.h"
#include "ops/control/end_of_sequence.h"
#include "passes/common/splice.h"
#include "passes/data_parallel/facts.h"

namespace graphmill {
namespace {

// Null for all but a read that is sure to be of one and the same iterator in every step.
const IteratorAttributes* iterator_read_by(const Node& node) {
  if (node.is(ops::get_next_sized)) return &node.attributes<NamedReadAttributes>().iterator;
  if (!node.is(ops::get_next) || !node.input(0).producer().is(ops::iterator)) return nullptr;
  const Uses& uses = node.output(node.output_count() - 1).uses();
  const bool ends_step = uses.size() == 1 && uses.front().node->is(ops::end_of_sequence);
  const auto& iterator = node.input(0).producer().attributes<IteratorAttributes>();
  return ends_step && !iterator.name.empty() ? &iterator : nullptr;
}

// The host finds the end of the data before the step, so no EndOfSequence is left either.
Graph with_reads_as_inputs(const Graph& original, std::vector<SharedRead>& reads) {
  Graph graph;
  Splice splice(graph);
  const auto flag = [&](bool value) -> Value& {
    return graph.add_constant(Tensor::from_integers(ElementType::boolean, {}, {value ? 1 : 0}));
  };
  for (const Node* node : original.ordered_nodes()) {
    if (const IteratorAttributes* iterator = iterator_read_by(*node)) {
      SharedRead& read = reads.emplace_back(SharedRead{*iterator});
      const int components = node->output_count() - 1;
      for (int index = 0; index < components; ++index) {
        read.inputs.push_back(
            fmt::format("{}/read_{}/component_{}", iterator->name, reads.size() - 1, index));
        splice.map(node->output(index), graph.add_input(read.inputs.back(), node->output(index).type()));
      }
      splice.map(node->output(components), flag(false));
    } else if (node->is(ops::end_of_sequence) && iterator_read_by(node->input(0).producer()) != nullptr) {
      splice.map(node->output(), flag(true));
    } else {
      splice.copy(*node);
    }
  }
  return graph;
}

bool is_read(const DataParallel& request, const std::string& input) {
  return std::ranges::any_of(
      request.reads, [&](const SharedRead& read) { return std::ranges::count(read.inputs, input) > 0; });
}

bool is_fed_batches(const DataParallel& request, const Value& input) {
  if (!request.batched_inputs) return !input.type().has_rank(0);
  const std::string bare =
      input.name.ends_with(":0") ? input.name.substr(0, input.name.size() - 2) : input.name;
  return request.batched_inputs->contains(bare) || request.batched_inputs->contains(bare + ":0");
}

std::vector<parallel::Fact> facts_of_inputs(const Graph& graph, const DataParallel& request,
                                            parallel::BatchSize& batch) {
  std::vector<parallel::Fact> facts;
  for (const Node* node : graph.inputs()) {
    const Value& input = node->output();
    const bool is_element = is_read(request, input.name);
    const bool is_batch = is_element || is_fed_batches(request, input);
    facts.push_back(is_batch ? parallel::rows_along(0) : parallel::Fact());
    for (int axis = 0; input.type().shape && axis < input.type().rank(); ++axis) {
      const Dim& size = input.type().dim(axis);
      if (is_element && axis > 0 && !size.is_constant()) batch.has_own_lengths = true;
      if (const std::optional<std::string> symbol = size.symbol_name())
        (is_batch && axis == 0 ? batch.symbols : batch.other_symbols).insert(*symbol);
    }
  }
  for (const std::string& symbol : batch.symbols) batch.other_symbols.erase(symbol);
  return facts;
}

int share_step(Rewriter& rewriter) {
  DataParallel& request = *rewriter.settings->data_parallel;
  const Graph graph = with_reads_as_inputs(rewriter.graph(), request.reads);
  parallel::BatchSize batch;
  const std::vector<parallel::Fact> inputs = facts_of_inputs(graph, request, batch);
  const parallel::GraphPlan plan = parallel::plan_exchanges(graph, inputs, batch);
  if (std::ranges::count(inputs, parallel::Kind::rows, &parallel::Fact::kind) == 0)
    fail(ErrorKind::unsupported, "the step takes no batch, neither from an iterator nor from --data");
  if (batch.fixed == 1)
    fail(ErrorKind::unsupported,
         "the batch's size is fixed in the graph, and its axis cannot be followed at a size of 1");
  request.has_fixed_batch = batch.fixed.has_value();
  int collectives = 0;
  Graph shared = parallel::add_exchanges(graph, plan, collectives);
  const bool has_updates = std::ranges::any_of(
      graph.ordered_nodes(), [](const Node* node) { return !variables_updated_by(*node).empty(); });
  if (collectives == 0 || !has_updates)
    fail(ErrorKind::unsupported, "the step has no gradients: it changes no variable by a sum over the batch");
  if (request.finish) request.finish(shared);
  rewriter.replace_graph(std::move(shared));
  return collectives;
}

int run(Rewriter& rewriter) {
  return with_context("--data-parallel", [&] { return share_step(rewriter); });
}

}  // namespace

const Pass passes::data_parallel = {.name = "data-parallel", .run = run};

}  // namespace graphmill
