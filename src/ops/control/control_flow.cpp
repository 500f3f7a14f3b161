#include "ops/control/control_flow.h"

#include <algorithm>

#include "base/run_budget.h"
#include "flow/interpreter.h"
#include "ir/kernel_context.h"
#include "ir/object_heap.h"
#include "ops/control/branching.h"

namespace graphmill {
namespace {

const std::vector<Subgraph>& graphs_in(const TypeContext& context, size_t minimum, size_t maximum) {
  const std::vector<Subgraph>& graphs = context.attributes<SubgraphAttributes>().graphs;
  if (graphs.size() < minimum || graphs.size() > maximum)
    fail(ErrorKind::bad_model, "has {} graphs, but takes {}{}", graphs.size(),
         minimum < maximum ? "at least " : "", minimum);
  return graphs;
}

// Contents are left out: they would let a node that may fail or never end be taken for a constant.
TensorType result_type(const Graph& graph, size_t index, const Bindings* bindings) {
  return shape_under(graph.outputs()[index]->input(0).type(), bindings);
}

void check_arguments(const TypeContext& context, int first, const Graph& graph) {
  if (std::ssize(graph.inputs()) != context.input_count() - first) {
    fail(ErrorKind::bad_model, "has {} arguments for a graph with {} parameters",
         context.input_count() - first, graph.inputs().size());
  }
  for (size_t index = 0; index < graph.inputs().size(); ++index)
    require_argument(context.input(first + index), graph.inputs()[index]->output().type(), index,
                     context.bindings);
}

void require_single(const TensorType& type, bool has_right_element, std::string_view what) {
  const bool has_many =
      type.shape && std::ranges::any_of(*type.shape, [](const Dim& dim) { return differ(dim, 1); });
  if (!has_right_element || has_many)
    fail(ErrorKind::bad_model, "expected {}, but found {}", what, to_string(type));
}

void require_condition(const TensorType& type) {
  require_single(type, type.element == ElementType::boolean, "one bool as the condition");
}

void add_common_results(TypeContext& context, int first_argument, const std::vector<Subgraph>& graphs) {
  const size_t count = graphs.front()->outputs().size();
  if (count == 0) fail(ErrorKind::bad_model, "its graph has no result");
  for (const Subgraph& graph : graphs) {
    check_arguments(context, first_argument, *graph);
    if (graph->outputs().size() != count)
      fail(ErrorKind::bad_model, "one branch has {} results, but another has {}", count,
           graph->outputs().size());
  }
  for (size_t index = 0; index < count; ++index) {
    TensorType common = result_type(*graphs.front(), index, context.bindings);
    for (const Subgraph& graph : graphs) {
      const TensorType type = result_type(*graph, index, context.bindings);
      if (type.element != common.element) {
        fail(ErrorKind::bad_model, "result {} is {} in one branch, but {} in another", index,
             name_of(common.element), name_of(type.element));
      }
      common = common_type(common, type);
    }
    context.add_output(std::move(common));
  }
}

void infer_if(TypeContext& context) {
  require_condition(context.input(0));
  add_common_results(context, 1, graphs_in(context, 2, 2));
}

void infer_case(TypeContext& context) {
  require_single(context.input(0), is_signed_integer(context.input(0).element),
                 "one signed integer as the index");
  add_common_results(context, 1, graphs_in(context, 1, any_number));
}

void infer_interpret(TypeContext& context) {
  add_common_results(context, 0, graphs_in(context, 1, 1));
}

// The body gives the next values of the inputs from `first` on.
void add_loop_results(TypeContext& context, int first, const Graph& body) {
  const int count = static_cast<int>(body.outputs().size());
  if (first + count == 0 || first + count > context.input_count())
    fail(ErrorKind::bad_model, "its body has {} results for {} inputs", count, context.input_count() - first);
  for (int index = 0; index < count; ++index) {
    const TensorType& start = context.input(first + index);
    const TensorType next = result_type(body, index, context.bindings);
    if (next.element != start.element) {
      fail(ErrorKind::bad_model, "loop variable {} starts as {}, but the body makes it {}", index,
           name_of(start.element), name_of(next.element));
    }
    context.add_output(common_type(start, next));
  }
}

void infer_while(TypeContext& context) {
  const std::vector<Subgraph>& graphs = graphs_in(context, 2, 2);
  const Graph& condition = *graphs[0];
  const Graph& body = *graphs[1];
  check_arguments(context, 0, condition);
  check_arguments(context, 0, body);
  if (condition.outputs().size() != 1)
    fail(ErrorKind::bad_model, "its condition has {} results, not one", condition.outputs().size());
  require_condition(condition.outputs().front()->input(0).type());
  add_loop_results(context, 0, body);
}

void infer_for(TypeContext& context) {
  const Graph& body = *graphs_in(context, 1, 1).front();
  if (context.input_count() < 2 || !is_counter(context.input(0)) || !is_counter(context.input(1)))
    fail(ErrorKind::bad_model, "its limit and its first count must be scalars of int32 or int64");
  if (context.input(0).element != context.input(1).element)
    fail(ErrorKind::bad_model, "its limit and its first count differ in type");
  check_arguments(context, 1, body);
  context.add_output({context.input(1).element, Dims{}});
  add_loop_results(context, 2, body);
}

// The tensors own nothing: the inputs outlive the kernel.
std::vector<Tensor> arguments_from(const KernelContext& context, int first) {
  std::vector<Tensor> arguments;
  for (int index = first; index < context.input_count(); ++index) arguments.push_back({context.input(index)});
  return arguments;
}

void deliver(KernelContext& context, std::span<const Tensor> results) {
  for (int index = 0; index < context.output_count(); ++index) {
    const Tensor& result = results[index];
    const TensorView& output = context.allocate_output(index, result.shape);
    std::copy_n(result.as<std::byte>(), result.bytes(), output.as<std::byte>());
  }
}

void run_graph(KernelContext& context, size_t which, int first_argument) {
  const Interpreter interpreter(*context.attributes<SubgraphAttributes>().graphs[which]);
  deliver(context,
          interpreter.run(arguments_from(context, first_argument), *context.resources, *context.bindings));
}

void run_branch(KernelContext& context) {
  run_graph(context, chosen_branch(context.input(0), context.attributes<SubgraphAttributes>().graphs.size()),
            1);
}

void run_interpret(KernelContext& context) {
  run_graph(context, 0, 0);
}

// A loop's variables may change their shapes from trip to trip.
void require_variables(const KernelContext& context, std::span<const Tensor> values, const Graph& graph) {
  for (int index = 0; index < context.output_count(); ++index) {
    require_argument({values[index].type, dims_of(values[index].shape)},
                     graph.inputs()[index]->output().type(), index, context.bindings);
  }
}

std::vector<const TensorView*> variables_among(std::span<const Tensor> values, const KernelContext& context) {
  std::vector<const TensorView*> variables(context.output_count());
  for (size_t index = 0; index < variables.size(); ++index) variables[index] = &values[index];
  return variables;
}

void run_while(KernelContext& context) {
  const std::vector<Subgraph>& graphs = context.attributes<SubgraphAttributes>().graphs;
  const std::array<Interpreter, 2> interpreters = {Interpreter(*graphs[0]), Interpreter(*graphs[1])};
  std::vector<Tensor> values = arguments_from(context, 0);
  const auto call = [&](int which) {
    require_variables(context, values, *graphs[which]);
    return interpreters[which].run(values, *context.resources, *context.bindings);
  };
  const std::vector<const TensorView*> variables = variables_among(values, context);
  LoopCollector collector(context.resources->heap());
  while (holds(call(0).front())) {
    std::ranges::move(call(1), values.begin());
    if (collector.is_due()) collector.collect(variables);
  }
  deliver(context, values);
}

void run_for(KernelContext& context) {
  const Graph& body = *context.attributes<SubgraphAttributes>().graphs.front();
  const Interpreter interpreter(body);
  std::vector<Tensor> values = arguments_from(context, 1);
  const std::vector<const TensorView*> variables = variables_among(values, context);
  LoopCollector collector(context.resources->heap());
  for (int64_t count = values[0].integer_at(0); count < context.input(0).integer_at(0); ++count) {
    stop_if_cancelled();
    require_variables(context, values, body);
    std::ranges::move(interpreter.run(values, *context.resources, *context.bindings), values.begin() + 1);
    values[0] = Tensor::from_integers(values[0].type, {}, {count + 1});
    if (collector.is_due()) collector.collect(variables);
  }
  deliver(context, values);
}

constexpr Op with_subgraphs(Op op) {
  op.default_attributes = defaults_of<SubgraphAttributes>;
  op.has_effects = true;
  op.is_update = true;
  return op;
}

}  // namespace

constinit const Op ops::if_else =
    with_subgraphs({.name = "If",
                    .summary = "Runs the first graph if the one bool is true, or else the second.",
                    .inputs = "condition, arguments...",
                    .infer = infer_if,
                    .kernel = run_branch});
constinit const Op ops::switch_case =
    with_subgraphs({.name = "Case",
                    .summary = "Runs the graph with that index. An index out of range takes the last.",
                    .inputs = "index, arguments...",
                    .infer = infer_case,
                    .kernel = run_branch});
constinit const Op ops::while_loop = with_subgraphs(
    {.name = "While",
     .summary = "Repeats the second graph while the first gives true. Both take all inputs. The body gives "
                "the next values of the leading ones, and the node gives their last.",
     .inputs = "first, others...",
     .infer = infer_while,
     .kernel = run_while});
constinit const Op ops::for_loop =
    with_subgraphs({.name = "For",
                    .summary = "Takes a limit, a first count and the arguments of a While. Runs its graph "
                               "for each count below the limit, and gives the last count and values.",
                    .inputs = "inputs...",
                    .infer = infer_for,
                    .kernel = run_for,
                    .is_internal = true});
constinit const Op ops::interpret =
    with_subgraphs({.name = "Interpret",
                    .summary = "Runs a graph that may hold frame ops on the frame interpreter.",
                    .inputs = "arguments...",
                    .infer = infer_interpret,
                    .kernel = run_interpret,
                    .is_internal = true});

bool is_counter(const TensorType& type) {
  return (type.element == ElementType::int32 || type.element == ElementType::int64) && type.shape &&
         type.rank() == 0;
}

void register_control_flow_ops(OpList& list) {
  list.insert(list.end(),
              {&ops::if_else, &ops::switch_case, &ops::while_loop, &ops::for_loop, &ops::interpret});
}

}  // namespace graphmill
