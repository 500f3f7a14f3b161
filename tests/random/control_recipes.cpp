// Branches and loops, both as subgraphs and as TensorFlow 1's frames, and variables.
#include "flow/frames.h"
#include "ops/control/control_flow.h"
#include "ops/elementwise/binary.h"
#include "ops/reduction/reduction.h"
#include "ops/shape/shape.h"
#include "ops/state/optimiser.h"
#include "random/data.h"
#include "random/recipes.h"

namespace graphmill::random_graphs {
namespace {

constexpr int max_depth = 2;

// A scalar from 0 to `highest`, which may differ from run to run.
Value& selector(Builder& builder, ElementType element, int64_t highest) {
  const auto make = [&](const Shape& shape) {
    return integer_tensor(builder.dice, element, shape, 0, highest);
  };
  return builder.depth == 0 && builder.dice.percent(75) ? builder.input({element, Dims{}}, make)
                                                        : builder.constant(make({}));
}

Value& condition(Builder& builder) {
  if (builder.dice.percent(50)) return selector(builder, ElementType::boolean, 1);
  Value& x = builder.floats();
  Value& largest = builder.add_exactly(ops::reduce, {&x}, ReduceAttributes{Reduction::max, false}).output();
  return builder.add_exactly(ops::less, {&largest, &builder.scalar(element_of(x), 0.9)}).output();
}

std::vector<Value*> pick_arguments(Builder& builder) {
  need(builder.depth < max_depth);
  std::vector<Value*> arguments(builder.dice.between(1, 3));
  for (Value*& argument : arguments) argument = &builder.numbers();
  return arguments;
}

// A value of the region that can stand where `like` does.
Value& result_like(Builder& region, Value& like, bool may_change_shape) {
  Value* found = region.find([&](const TensorType& type) {
    return may_change_shape ? type.element == element_of(like) : same_type(type, like.type());
  });
  return found != nullptr ? *found : like;
}

std::vector<Value*> add_parameters(Builder& region, const std::vector<Value*>& arguments) {
  std::vector<Value*> parameters;
  for (const Value* argument : arguments) {
    TensorType type = {element_of(*argument), argument->type().shape};
    if (type.shape && region.dice.percent(10)) type.shape->assign(type.rank(), Dim::unknown());
    parameters.push_back(&region.graph.add_input(region.world.new_name("p"), type));
  }
  return parameters;
}

Subgraph make_subgraph(
    Builder& builder, const std::vector<Value*>& arguments,
    absl::FunctionRef<std::vector<Value*>(Builder& region, const std::vector<Value*>& parameters)> fill) {
  auto graph = std::make_shared<Graph>();
  Builder region(builder.world, *graph, builder.depth + 1);
  region.allows_frames = false;
  for (Value* result : fill(region, add_parameters(region, arguments)))
    graph->add_output(builder.world.new_name("r"), *result);
  return graph;
}

// Without variables a node needs no place among the effects.
void add_structured(Builder& builder, const Op& op, std::vector<Value*> inputs,
                    std::vector<Subgraph> graphs) {
  Node& node = builder.add_exactly(op, std::move(inputs), SubgraphAttributes{std::move(graphs)});
  if (!builder.world.variables.empty()) builder.in_order(node);
  builder.offer(node);
}

void branches(Builder& builder) {
  Dice& dice = builder.dice;
  std::vector<Value*> arguments = pick_arguments(builder);
  const int64_t result_count = dice.between(1, std::ssize(arguments));
  const bool may_change_shape = dice.percent(20);
  std::vector<Subgraph> graphs(dice.pick({2, 2, 3}));
  for (Subgraph& graph : graphs) {
    graph = make_subgraph(builder, arguments, [&](Builder& region, std::vector<Value*> values) {
      region.pool = values;
      grow(region, dice.between(0, 3));
      values.resize(result_count);
      for (Value*& value : values) value = &result_like(region, *value, may_change_shape);
      return values;
    });
  }
  const bool is_if = graphs.size() == 2;
  arguments.insert(arguments.begin(),
                   is_if ? &condition(builder) : &selector(builder, ElementType::int32, 3));
  add_structured(builder, is_if ? ops::if_else : ops::switch_case, arguments, graphs);
}

Value& incremented(Builder& region, Value& counter) {
  return region.add_exactly(ops::add, {&counter, &region.scalar(ElementType::int32, 1)}).output();
}

void loop(Builder& builder) {
  std::vector<Value*> arguments = pick_arguments(builder);
  const int64_t carried = builder.dice.between(1, std::ssize(arguments));
  arguments.insert(arguments.begin(), &builder.scalar(ElementType::int32, 0));
  arguments.push_back(&selector(builder, ElementType::int32, 3));
  const Subgraph test =
      make_subgraph(builder, arguments, [](Builder& region, const std::vector<Value*>& values) {
        return std::vector{&region.add_exactly(ops::less, {values.front(), values.back()}).output()};
      });
  const Subgraph body = make_subgraph(builder, arguments, [&](Builder& region, std::vector<Value*> values) {
    region.pool = {values.begin() + 1, values.end() - 1};
    grow(region, region.dice.between(1, 4));
    values.resize(carried + 1);
    values[0] = &incremented(region, *values[0]);
    for (int64_t index = 1; index <= carried; ++index)
      values[index] = &result_like(region, *values[index], false);
    return values;
  });
  add_structured(builder, ops::while_loop, arguments, {test, body});
}

// Ties a value, which may be free, to the region and to its effects so far.
Value& tied(Builder& region, Value& value) {
  if (region.anchor == nullptr) return value;
  Node& identity = region.graph.add(ops::identity, {&value});
  region.graph.add_control_edge(*region.anchor, identity);
  return identity.output();
}

// Brings a value out of a region, and puts later effects behind it.
void leave_region(Builder& builder, Value& value) {
  Node& identity = builder.graph.add(ops::identity, {&value});
  if (!builder.world.variables.empty()) builder.anchor = &identity;
  builder.offer(identity);
}

void frame_branches(Builder& builder) {
  need(builder.allows_frames);
  Graph& graph = builder.graph;
  const std::vector<Value*> arguments = pick_arguments(builder);
  Value& predicate = tied(builder, condition(builder));
  const auto switch_all = [&](Value& on) {
    std::vector<Node*> made;
    made.reserve(arguments.size());
    for (Value* argument : arguments)
      made.push_back(&graph.add(ops::route, {&tied(builder, *argument), &on}));
    return made;
  };
  std::vector<Node*> switches = switch_all(predicate);
  // Structuring does not see that the two predicates are the same, and so leaves an island to the
  // interpreter.
  const bool has_two_predicates = builder.dice.percent(25);
  std::vector<std::vector<Value*>> results(builder.dice.between(1, std::ssize(arguments)));
  for (const int side : {0, 1}) {
    if (side == 1 && has_two_predicates)
      switches = switch_all(graph.add(ops::logical_and, {&predicate, &predicate}).output());
    Builder region(builder.world, graph, builder.depth + 1);
    for (const Node* node : switches) region.pool.push_back(&node->output(side));
    region.anchor = &graph.add(ops::identity, {region.pool.front()});
    grow(region, builder.dice.between(0, 3));
    for (size_t index = 0; index < results.size(); ++index)
      results[index].push_back(&tied(region, result_like(region, switches[index]->output(side), false)));
  }
  for (const std::vector<Value*>& sides : results)
    leave_region(builder, graph.add(ops::merge, sides).output());
}

void frame_loop(Builder& builder) {
  need(builder.allows_frames);
  Graph& graph = builder.graph;
  std::vector<Value*> arguments = pick_arguments(builder);
  const std::string frame = builder.world.new_name("frame");
  const auto enter = [&](Value& value, bool is_constant) {
    return &graph.add(ops::enter, {&tied(builder, value)}, EnterAttributes{frame, is_constant}).output();
  };
  const auto back_edge = [&](size_t index) { return BackEdgeAttributes{fmt::format("{}/{}", frame, index)}; };
  arguments.insert(arguments.begin(), &builder.scalar(ElementType::int32, 0));
  Builder region(builder.world, graph, builder.depth + 1);
  std::vector<Node*> carried(builder.dice.between(2, std::ssize(arguments)));
  for (size_t index = 0; index < carried.size(); ++index)
    carried[index] = &graph.add(ops::merge, {enter(*arguments[index], false)}, back_edge(index));
  Value* trips = enter(selector(builder, ElementType::int32, 3), true);
  Value& goes_on =
      graph.add(ops::loop_cond, {&graph.add(ops::less, {&carried[0]->output(), trips}).output()}).output();
  for (Node*& node : carried) node = &graph.add(ops::route, {&node->output(), &goes_on});
  region.anchor = &graph.add(ops::identity, {&carried[0]->output(1)});
  Value& next = incremented(region, region.anchor->output());
  for (size_t index = 1; index < arguments.size(); ++index)
    region.pool.push_back(index < carried.size() ? &carried[index]->output(1)
                                                 : &tied(region, *enter(*arguments[index], true)));
  grow(region, builder.dice.between(1, 4));
  for (size_t index = 0; index < carried.size(); ++index) {
    Value& result = index == 0 ? next : result_like(region, carried[index]->output(1), false);
    graph.add(ops::next_iteration, {&tied(region, result)}, back_edge(index));
    leave_region(builder, graph.add(ops::exit, {&carried[index]->output(0)}).output());
  }
}

// It starts with a value, or the first run sets it. Later runs see what the earlier have left.
VariableAttributes new_variable(Builder& builder, const TensorType& type) {
  need(builder.depth == 0 && type.constant_shape());
  VariableAttributes variable{builder.world.new_name("variable"), {type.element, type.shape}};
  const Tensor initial = positive_tensor(builder.dice, type.element, *type.constant_shape());
  if (builder.dice.percent(60)) {
    builder.world.initial_values[variable.name] = initial;
    return builder.world.variables.emplace_back(variable);
  }
  std::vector<Subgraph> graphs;
  for (const bool is_set : {true, false}) {
    graphs.push_back(
        make_subgraph(builder, {}, [&](Builder& region, const std::vector<Value*>& /*parameters*/) {
          return std::vector{
              is_set ? &region.scalar(ElementType::boolean, 1)
                     : &region.add_exactly(ops::assign_variable, {&region.constant(initial)}, variable)
                            .output()};
        }));
  }
  Value& is_set = builder.in_order(builder.add_exactly(ops::is_variable_set, {}, variable)).output();
  builder.in_order(builder.add_exactly(ops::if_else, {&is_set}, SubgraphAttributes{graphs}));
  return builder.world.variables.emplace_back(variable);
}

Value& read(Builder& builder, const VariableAttributes& variable) {
  Node& node = builder.in_order(builder.add_exactly(ops::read_variable, {}, variable));
  builder.offer(node);
  return node.output();
}

void variable_updates(Builder& builder) {
  Dice& dice = builder.dice;
  const std::vector<VariableAttributes>& variables = builder.world.variables;
  const VariableAttributes variable = variables.empty() || dice.percent(20)
                                          ? new_variable(builder, builder.floats().type())
                                          : dice.among(variables);
  for (int64_t left = dice.between(0, 3); left > 0; --left) {
    Value* value = &read(builder, variable);
    if (dice.percent(30)) grow(builder, 1);
    value = &result_like(builder, *value, false);
    if (dice.percent(70)) {
      const Op& op = *dice.pick({&ops::add, &ops::sub, &ops::mul});
      value = &builder.add_exactly(op, {value, &builder.operand(variable.type.element, *variable.type.shape)})
                   .output();
    }
    builder.in_order(builder.add_exactly(ops::assign_variable, {value}, variable));
  }
  read(builder, variable);
}

void optimiser(Builder& builder) {
  constexpr std::array scalar_counts = {1, 2, 2, 2, 4, 4, 6, 6, 5, 3, 5, 5, 3, 3};
  Value& gradient = builder.floats();
  OptimiserAttributes attributes{.rule = builder.dice.up_to(OptimiserRule::proximal_adagrad),
                                 .nesterov = builder.dice.percent(30)};
  std::vector<VariableAttributes> variables(variable_count(attributes.rule));
  for (VariableAttributes& variable : variables) {
    variable = new_variable(builder, gradient.type());
    attributes.variables.push_back(variable.name);
  }
  std::vector<Value*> inputs = {&gradient, nullptr};
  for (int index = 0; index < scalar_counts[static_cast<size_t>(attributes.rule)]; ++index)
    inputs.push_back(&builder.parameter(positive_tensor(builder.dice, element_of(gradient), {}, 0.5)));
  read(builder, variables.front());
  builder.in_order(builder.add_exactly(ops::optimise, inputs, attributes));
  for (const VariableAttributes& variable : variables) read(builder, variable);
}

}  // namespace

std::vector<Recipe> control_recipes() {
  return {{branches, 4},         {loop, 4},     {frame_branches, 3}, {frame_loop, 3},
          {variable_updates, 5}, {optimiser, 1}};
}

}  // namespace graphmill::random_graphs
