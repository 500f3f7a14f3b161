// A batch of unknown size would make every step after it late. But where a read is certain to get the
// iterator's next element, the executor can look at that before the run, and its sizes become symbols.
#include <algorithm>

#include "ir/graph_copy.h"
#include "ops/control/control_flow.h"
#include "ops/data/dataset.h"
#include "ops/data/locating.h"
#include "ops/shape/shape.h"
#include "passes/pass.h"

namespace graphmill {
namespace {

// For each component, whether its first size is provably that of one and the same batch.
using Batched = std::vector<bool>;

bool is_unsized(const TensorType& type) {
  return type.shape && type.rank() > 0 && !type.dim(0).is_known();
}

Batched batched_results(const Graph& function, const Batched& parameters) {
  const Dim batch = Dim::symbol("batch");
  GraphCopy copy(function);
  for (const Node* node : function.ordered_nodes()) {
    const size_t index = std::ranges::find(function.inputs(), node) - function.inputs().begin();
    if (!node->is(ops::input) || index >= parameters.size() || !parameters[index] ||
        !is_unsized(node->output().type())) {
      copy.copy(*node);
      continue;
    }
    TensorType type = node->output().type();
    type.shape->front() = batch;
    copy.substitute(*node, ops::input, {}, InputAttributes{type});
  }
  Batched results;
  for (const Node* output : function.outputs()) {
    const TensorType& type = copy.copy_of(*output).input(0).type();
    results.push_back(type.shape && type.rank() > 0 && type.dim(0) == batch);
  }
  return results;
}

Batched batched_components(const data::Dataset& dataset) {
  if (dataset.op == &ops::batch_dataset)
    return Batched(dataset.attributes.as<DatasetAttributes>().types.size(), true);
  if (dataset.op == &ops::map_dataset)
    return batched_results(*dataset.function(), batched_components(dataset.dataset_at(0)));
  return dataset.op->movement == Movement::picks ? batched_components(dataset.dataset_at(0)) : Batched();
}

// As far as the iterator's present dataset shows. The executor checks it for every element.
Batched batched_components(const IteratorAttributes& iterator, const Graph& root) {
  if (!root.state) return {};
  const FileLocator files(root.rights);
  Resources resources(*root.state);
  resources.files = &files;
  try {
    const auto dataset = find_iterator(iterator, resources).dataset();
    return dataset ? batched_components(*dataset) : Batched();
  } catch (const Error& error) {
    // The read reports the fault if it ever runs.
    if (error.kind() == ErrorKind::internal) throw;
    return {};
  }
}

// How many nodes reach each named iterator. Those that may reach any are under the empty name.
void count_iterators(const Graph& graph, std::map<std::string, int>& counts) {
  for (const Node* node : graph.ordered_nodes()) {
    if (node->is(ops::named_iterator)) ++counts[""];
    if (node->is(ops::get_next_sized)) ++counts[node->attributes<NamedReadAttributes>().iterator.name];
    if (node->is(ops::iterator) && !node->attributes<IteratorAttributes>().name.empty())
      ++counts[node->attributes<IteratorAttributes>().name];
    for (const Subgraph& inner : subgraphs_of(*node)) count_iterators(*inner, counts);
  }
}

// The Iterator that only this read uses, if nothing has to happen before the read.
Node* own_iterator(const Node& read) {
  const Node* node = &read;
  do {
    if (!node->control_inputs().empty() || node->input(0).uses().size() != 1) return nullptr;
    node = &node->input(0).producer();
  } while (node->is(ops::identity));
  return node->is(ops::iterator) && node->control_inputs().empty() ? &node->output().producer() : nullptr;
}

void name_sizes(std::vector<TensorType>& types, const Batched& batched, const std::string& prefix) {
  for (size_t component = 0; component < types.size(); ++component) {
    Dims& shape = *types[component].shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis].is_known()) continue;
      const bool is_batch = axis == 0 && component < batched.size() && batched[component];
      shape[axis] =
          Dim::symbol(is_batch ? prefix + "_batch" : fmt::format("{}_{}_{}", prefix, component, axis));
    }
  }
}

int size_all_reads(Rewriter& rewriter) {
  std::map<std::string, int> counts;
  count_iterators(rewriter.graph(), counts);
  if (counts.contains("")) return 0;
  int changes = 0;
  for (Node* read : rewriter.graph().ordered_nodes()) {
    Node* iterator = read->is(ops::get_next) ? own_iterator(*read) : nullptr;
    if (iterator == nullptr) continue;
    NamedReadAttributes attributes{iterator->attributes<IteratorAttributes>(),
                                   read->attributes<ElementAttributes>()};
    std::vector<TensorType>& types = attributes.element.types;
    const bool has_ranks =
        std::ranges::all_of(types, [](const TensorType& type) { return type.shape.has_value(); });
    if (counts[attributes.iterator.name] != 1 || !has_ranks) continue;
    name_sizes(types, batched_components(attributes.iterator, rewriter.graph()),
               fmt::format("read{}", changes++));
    const Node& sized = rewriter.add(ops::get_next_sized, {}, attributes).producer();
    std::vector<Value*> outputs(sized.output_count());
    for (int index = 0; index < sized.output_count(); ++index) outputs[index] = &sized.output(index);
    rewriter.replace(*read, outputs);
    if (iterator->output().uses().empty() && !iterator->has_control_edges()) rewriter.erase(*iterator);
    rewriter.finish_rewrite();
  }
  return changes;
}

}  // namespace

const Pass passes::size_reads = {.name = "size-reads", .run = size_all_reads};

}  // namespace graphmill
