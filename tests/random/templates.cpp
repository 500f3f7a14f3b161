#include "random/templates.h"

#include <algorithm>

#include "flow/frames.h"
#include "graphs/case_file.h"
#include "graphs/seeded.h"
#include "ir/text.h"
#include "ops/op_set.h"
#include "random/data.h"
#include "random/fields.h"

namespace graphmill::random_graphs {
namespace {

bool is_delicate(const Node* node) {
  bool has_subgraphs = false;
  SubgraphVisitor visitor([&](Subgraph& /*graph*/) { has_subgraphs = true; });
  node->fields().visit(visitor);
  return has_subgraphs || node->op().has_effects || is_frame_op(*node);
}

// Gives each size a new value, the same wherever it occurs.
class Resizer final : public IdleVisitor {
 public:
  Resizer(Builder& builder, int chance) : builder_(builder), chance_(chance) {}

  using IdleVisitor::field;
  void field(std::string_view /*name*/, Dims& dims) override { dims = resized(dims); }
  void field(std::string_view name, int64_t& value) override {
    if (name == "groups") value = resized(value);
  }

  int64_t resized(int64_t size) {
    if (!sizes_.contains(size))
      sizes_[size] = size > 1 && builder_.dice.percent(chance_) ? builder_.size() : size;
    return sizes_[size];
  }
  Dims resized(Dims dims) {
    for (Dim& dim : dims) {
      if (dim.is_constant()) dim = resized(dim.value());
    }
    return dims;
  }

 private:
  Builder& builder_;
  int chance_;
  std::map<int64_t, int64_t> sizes_;
};

class Graft {
 public:
  Graft(Builder& builder, const Template& source)
      : builder_(builder),
        world_(builder.world),
        dice_(builder.dice),
        source_(source),
        resizer_(builder, source.is_delicate ? 0 : dice_.pick({0, 50})),
        feeding_rate_(source.has_frames ? 0 : dice_.pick({0, 0, 30, 90})),
        keeps_data_(dice_.percent(50)),
        copies_(source.graph->id_limit()) {}

  // A node that no longer fits is left out, with all that depends on it.
  void copy_all() {
    for (const Node* node : source_.graph->ordered_nodes()) {
      const bool is_copied = attempt([&] { copy(*node); });
      if (!is_copied && source_.is_delicate) return;
    }
  }

 private:
  void copy(const Node& node) {
    std::vector<Value*> inputs = node.inputs();
    for (Value*& input : inputs) {
      if (input == nullptr) continue;
      need(values_.contains(input));
      input = values_[input];
    }
    for (const Node* before : node.control_inputs()) need(copies_[before->id()] != nullptr);
    if (node.is(ops::output)) {
      if (element_of(*inputs[0]) != ElementType::handle)
        builder_.graph.add_output(world_.new_name("y"), *inputs[0]);
      if (source_.has_frames) builder_.pool.push_back(inputs[0]);
    } else if (node.is(ops::input)) {
      values_[&node.output()] = &copy_input(node.output());
      copies_[node.id()] = &values_[&node.output()]->producer();
    } else {
      Node& added = add_like(node, std::move(inputs));
      copies_[node.id()] = &added;
      for (int index = 0; index < std::min(node.output_count(), added.output_count()); ++index)
        values_[&node.output(index)] = &added.output(index);
      for (const Node* before : node.control_inputs())
        builder_.graph.add_control_edge(*copies_[before->id()], added);
      added.is_target = node.is_target;
      added.stream_label = node.stream_label;
    }
  }

  Node& add_like(const Node& node, std::vector<Value*> inputs) {
    if (node.is(ops::constant))
      return copy_constant(*node.output().constant(), !node.has_control_edges()).producer();
    if (!source_.is_delicate)
      return builder_.add(node.op(), std::move(inputs), node.fields().visit(resizer_)).producer();
    Node& added = builder_.add_exactly(node.op(), std::move(inputs), node.fields());
    if (!source_.has_frames) builder_.offer(added);
    return added;
  }

  ElementType retyped(ElementType element) const {
    return element == ElementType::float32 && !source_.is_delicate ? world_.real : element;
  }

  Value& copy_constant(Tensor tensor, bool may_be_fed) {
    if (is_float(tensor.type) && !source_.is_delicate) {
      const Shape shape = *constants_of(resizer_.resized(dims_of(tensor.shape)));
      need(element_count(shape) < 100'000);
      const bool is_kept = shape == tensor.shape && (keeps_data_ || tensor.size() == 1);
      tensor = is_kept ? tensor.converted(retyped(tensor.type))
                       : random_tensor(dice_, retyped(tensor.type), shape,
                                       world_.has_extremes && dice_.percent(30));
    }
    const int rate = tensor.size() > 1 && is_float(tensor.type) ? feeding_rate_ : feeding_rate_ / 4;
    if (!may_be_fed || builder_.depth > 0 || !dice_.percent(rate)) return builder_.constant(tensor);
    return builder_.input({tensor.type, dims_of(tensor.shape)},
                          [&](const Shape& /*shape*/) { return tensor; });
  }

  Value& copy_input(const Value& input) {
    TensorType type = {retyped(element_of(input)), input.type().shape};
    const auto stated = source_.feeds.find(input.name);
    if (stated != source_.feeds.end() && (source_.is_delicate || !is_float(type.element) || keeps_data_))
      return feed_as_stated(type, stated->second);
    if (type.shape) {
      type.shape = resizer_.resized(*type.shape);
      for (const Dim& dim : *type.shape) {
        if (dim.symbol_name()) world_.symbol(*dim.symbol_name());
      }
    }
    if (is_float(type.element) && !source_.is_delicate && (builder_.depth > 0 || dice_.percent(50))) {
      if (Value* found = builder_.find([&](const TensorType& other) { return same_type(type, other); }))
        return *found;
    }
    return builder_.input(type, [&](const Shape& shape) {
      // Integers may be indices.
      if (is_integer(type.element) && size_of(type.element) > 1)
        return integer_tensor(dice_, type.element, shape, 0, 1);
      return random_tensor(dice_, type.element, shape, world_.has_extremes && !source_.is_delicate);
    });
  }

  Value& feed_as_stated(const TensorType& type, const Tensor& feed) {
    for (int axis = 0; type.has_rank(feed.rank()) && axis < feed.rank(); ++axis) {
      const std::optional<std::string> symbol = type.dim(axis).symbol_name();
      if (!symbol) continue;
      for (Bindings& run : world_.bindings) {
        if (!type.dim(axis).evaluate(run).is_constant()) run.emplace_back(*symbol, feed.shape[axis]);
        need(type.dim(axis).evaluate(run) == feed.shape[axis]);
      }
    }
    return builder_.input(type, [&](const Shape& /*shape*/) {
      return type.element == feed.type ? feed : feed.converted(type.element);
    });
  }

  Builder& builder_;
  World& world_;
  Dice& dice_;
  const Template& source_;
  Resizer resizer_;
  // The percentage of constants that become inputs.
  int feeding_rate_;
  bool keeps_data_;
  std::vector<Node*> copies_;
  std::map<const Value*, Value*> values_;
};

}  // namespace

std::vector<Template> read_templates() {
  std::vector<Template> templates;
  for (const char* folder : {"ops", "passes"}) {
    for (const GraphCase& test : read_cases(folder)) {
      if (test.error) continue;
      Template next{std::make_shared<Graph>(parse_graph(with_seeded_tensors(test.text), all_ops()))};
      for (const auto& [name, text] : test.feeds) next.feeds[name] = parse_tensor(with_seeded_tensors(text));
      const std::vector<Node*> nodes = next.graph->ordered_nodes();
      next.is_delicate = std::ranges::any_of(nodes, is_delicate);
      next.has_frames = std::ranges::any_of(nodes, [](const Node* node) { return is_frame_op(*node); });
      templates.push_back(std::move(next));
    }
  }
  return templates;
}

void graft_template(Builder& builder) {
  const Template& source = builder.dice.among(builder.world.templates);
  if (source.is_delicate)
    need(builder.depth == 0 && !std::exchange(builder.world.has_stateful_template, true));
  Graft(builder, source).copy_all();
}

}  // namespace graphmill::random_graphs
