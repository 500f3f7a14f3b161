// Reads the text form.
#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <set>

#include "base/error_context.h"
#include "base/files/file_marks.h"
#include "ir/nesting.h"
#include "ir/text.h"
#include "ir/text/scanner.h"
#include "ir/verifier.h"

namespace graphmill {
namespace {

constexpr int64_t text_version = 1;

// The `graph @name {` blocks that have been closed, and what the nodes being read make of them.
class Library {
 public:
  void add(const std::string& name, Graph graph, Extent extent) {
    extent.require_within_limits();
    if (!graphs_.try_emplace(name, std::make_shared<const Graph>(std::move(graph)), extent).second)
      fail(ErrorKind::bad_model, "@{} is defined twice", name);
  }

  std::vector<Subgraph> read_list(Scanner& scanner, Extent& user) const {
    std::vector<Subgraph> list;
    scanner.expect('[');
    scanner.list_until(']', [&] {
      scanner.expect('@');
      const std::string name = scanner.name();
      const auto found = graphs_.find(name);
      if (found == graphs_.end()) fail(ErrorKind::bad_model, "@{} is not defined on earlier lines", name);
      const auto& [graph, extent] = found->second;
      user.use(extent);
      list.push_back(graph);
    });
    return list;
  }

 private:
  absl::flat_hash_map<std::string, std::pair<Subgraph, Extent>> graphs_;
};

// Reads the value of the one field with the given name.
class FieldReader final : public AttributeVisitor {
 public:
  FieldReader(std::string_view wanted, Scanner& scanner, const Library& library, Extent& extent)
      : wanted_(wanted), scanner_(scanner), library_(library), extent_(extent) {}

  void field(std::string_view name, bool& value) override { read(name, value, &Scanner::boolean); }
  void field(std::string_view name, int64_t& value) override { read(name, value, &Scanner::integer); }
  void field(std::string_view name, float& value) override { read(name, value, &Scanner::real); }
  void field(std::string_view name, std::string& value) override { read(name, value, &Scanner::string); }
  void field(std::string_view name, Shape& value) override { read(name, value, &Scanner::integers); }
  void field(std::string_view name, Dims& value) override { read(name, value, &Scanner::dims); }
  void field(std::string_view name, ElementType& value) override {
    read(name, value, &Scanner::element_type);
  }
  void field(std::string_view name, TensorType& value) override { read(name, value, &Scanner::tensor_type); }
  void field(std::string_view name, Tensor& value) override { read(name, value, &Scanner::tensor); }
  void field(std::string_view name, std::vector<Subgraph>& value) override {
    if (name != wanted_) return;
    value = library_.read_list(scanner_, extent_);
    found = true;
  }

  bool found = false;

 private:
  template <typename Field>
  void read(std::string_view name, Field& value, Field (Scanner::*reader)()) {
    if (name != wanted_) return;
    value = (scanner_.*reader)();
    found = true;
  }

  size_t choose(std::string_view name, size_t index, std::span<const std::string_view> names) override {
    std::string_view chosen = names[index];
    read(name, chosen, &Scanner::word);
    const auto position = std::ranges::find(names, chosen);
    if (position == names.end()) fail(ErrorKind::bad_model, "'{}' is no value of {}", chosen, name);
    return position - names.begin();
  }

  std::string_view wanted_;
  Scanner& scanner_;
  const Library& library_;
  Extent& extent_;
};

void read_header(Scanner& scanner) {
  if (!scanner.next_is('g') || scanner.word() != "gmir")
    scanner.fail_expecting("a first line of \"gmir 1\", in UTF-8");
  const int64_t version = scanner.integer();
  if (version != text_version)
    fail(ErrorKind::unsupported, "the text has version {}, but this release reads version {}", version,
         text_version);
  if (!scanner.at_end() && scanner.word() != "dump")
    fail(ErrorKind::bad_model, "only \"dump\" may follow the version");
}

Attributes read_attributes(const Op& op, Scanner& scanner, const Library& library, Extent& extent) {
  Attributes attributes = op.default_attributes != nullptr ? op.default_attributes() : Attributes();
  if (!scanner.accept('{')) return attributes;
  std::set<std::string_view> seen;
  scanner.list_until('}', [&] {
    const std::string_view name = scanner.word();
    if (!seen.insert(name).second) fail(ErrorKind::bad_model, "the attribute '{}' is given twice", name);
    scanner.expect('=');
    FieldReader reader(name, scanner, library, extent);
    attributes = attributes.visit(reader);
    if (!reader.found) fail(ErrorKind::bad_model, "{} has no attribute '{}'", op.name, name);
  });
  return attributes;
}

void check_types(const Node& node, Scanner& scanner) {
  for (int index = 0; index < node.output_count(); ++index) {
    if (index > 0) scanner.expect(',');
    const TensorType written = scanner.tensor_type();
    const TensorType& actual = node.output(index).type();
    if (contradict(written, actual))
      fail(ErrorKind::bad_model, "the type is written as {}, but is {}", to_string(written),
           to_string(actual));
  }
}

struct KnownOps {
  absl::flat_hash_map<std::string_view, const Op*> by_name;
  std::span<const OpAlias> aliases;
};

class GraphParser {
 public:
  GraphParser(const KnownOps& ops, const Library& library) : ops_(ops), library_(library) {}

  void read_node(Scanner& scanner) {
    std::vector<std::string> names;
    if (scanner.next_is('%')) scanner.list_until('=', [&] { names.push_back(read_value_name(scanner)); });
    const std::string_view op_name = scanner.word();
    const bool is_op = ops_.by_name.contains(op_name);
    const OpAlias* alias = is_op ? nullptr : find_alias(ops_.aliases, op_name);
    if (!is_op && alias == nullptr) fail(ErrorKind::unsupported, "there is no op '{}'", op_name);
    const Op& op = is_op ? *ops_.by_name.at(op_name) : alias->signature;
    std::vector<Value*> inputs;
    scanner.expect('(');
    scanner.list_until(')', [&] { inputs.push_back(scanner.accept('_') ? nullptr : &read_value(scanner)); });
    Attributes attributes = read_attributes(op, scanner, library_, extent);
    Node& node = is_op ? graph.add(op, std::move(inputs), std::move(attributes))
                       : alias->add_to(graph, std::move(inputs), attributes);
    ++extent.nodes;
    if (scanner.accept(':')) check_types(node, scanner);
    while (!scanner.at_end()) read_note(node, scanner);
    if (static_cast<int>(names.size()) != node.output_count()) {
      fail(ErrorKind::bad_model, "this {} has {} outputs, but {} are named", op.name, node.output_count(),
           names.size());
    }
    for (int index = 0; index < node.output_count(); ++index) {
      node.output(index).name = names[index];
      if (!values_.emplace(names[index], &node.output(index)).second)
        fail(ErrorKind::bad_model, "%{} is defined twice", names[index]);
    }
  }

  Graph graph;
  Extent extent;

 private:
  static std::string read_value_name(Scanner& scanner) {
    scanner.expect('%');
    return scanner.name();
  }

  Value& read_value(Scanner& scanner) const {
    const std::string name = read_value_name(scanner);
    const auto found = values_.find(name);
    if (found == values_.end())
      fail(ErrorKind::bad_model, "%{} is not defined on an earlier line, and a graph may have no cycle",
           name);
    return *found->second;
  }

  void read_note(Node& node, Scanner& scanner) {
    const std::string_view note = scanner.word();
    if (note == "target") {
      node.is_target = true;
      return;
    }
    scanner.expect('(');
    scanner.list_until(')', [&] {
      if (note == "after") {
        graph.add_control_edge(read_value(scanner).producer(), node);
      } else if (note == "from") {
        node.sources.push_back(scanner.string());
      } else if (note == "stream") {
        node.stream_label = scanner.string();
      } else if (note == "engine") {
        node.engine = scanner.name();
      } else if (note == "in_place") {
        node.in_place_input =
            static_cast<int>(std::clamp<int64_t>(scanner.integer(), -1, node.input_count()));
      } else {
        fail(ErrorKind::bad_model, "expected after, target, stream, engine, in_place or from, but found '{}'",
             note);
      }
    });
  }

  const KnownOps& ops_;
  const Library& library_;
  absl::flat_hash_map<std::string, Value*> values_;
};

// Only the root's inputs bind symbols. A subgraph's parameters may have any sizes.
void require_bindable(const Node& input) {
  for (const Dim& dim : input.output().type().shape.value_or(Dims{})) {
    if (dim.is_known() && !dim.is_constant() && !dim.symbol_name())
      fail(ErrorKind::bad_model, "an input's sizes must be numbers or symbols, not {}", to_string(dim));
  }
}

// Sends each line to the root graph, or to the subgraph whose block is open.
class TextParser {
 public:
  TextParser(const OpList& known_ops, std::span<const OpAlias> aliases) : ops_{.aliases = aliases} {
    for (const Op* op : known_ops) ops_.by_name[op->name] = op;
  }

  void read_line(Scanner& scanner) {
    if (block_ && scanner.accept('}')) {
      library_.add(block_name_, std::move(block_->graph), block_->extent);
      block_.reset();
    } else if (scanner.next_is('g')) {
      open_block(scanner);
    } else if (block_) {
      block_->read_node(scanner);
    } else {
      const size_t inputs = root_.graph.inputs().size();
      root_.read_node(scanner);
      if (root_.graph.inputs().size() > inputs) require_bindable(*root_.graph.inputs().back());
    }
  }

  Graph finish() {
    if (block_) fail(ErrorKind::bad_model, "@{} has no closing brace", block_name_);
    verify(root_.graph);
    return std::move(root_.graph);
  }

 private:
  void open_block(Scanner& scanner) {
    const std::string_view word = scanner.word();
    if (word != "graph") fail(ErrorKind::unsupported, "there is no op '{}'", word);
    if (block_) fail(ErrorKind::bad_model, "@{} must be closed before another graph starts", block_name_);
    scanner.expect('@');
    block_name_ = scanner.name();
    scanner.expect('{');
    block_.emplace(ops_, library_);
  }

  KnownOps ops_;
  Library library_;
  GraphParser root_{ops_, library_};
  std::optional<GraphParser> block_;
  std::string block_name_;
};

}  // namespace

Graph parse_graph(std::string_view text, const OpList& known_ops, std::span<const OpAlias> aliases) {
  text = without_byte_order_mark(text);
  TextParser parser(known_ops, aliases);
  bool has_header = false;
  for (int line = 1; !text.empty(); ++line) {
    const size_t length = std::min(text.find_first_of("\r\n"), text.size());
    Scanner scanner(text.substr(0, length));
    text.remove_prefix(length);
    if (text.starts_with('\r')) text.remove_prefix(1);
    if (text.starts_with('\n')) text.remove_prefix(1);
    if (scanner.at_end()) continue;
    with_context(fmt::format("line {}", line), [&] {
      if (std::exchange(has_header, true)) {
        parser.read_line(scanner);
      } else {
        read_header(scanner);
      }
      if (!scanner.at_end()) scanner.fail_expecting("the end of the line");
    });
  }
  if (!has_header) fail(ErrorKind::bad_model, "the text is empty");
  return parser.finish();
}

Tensor parse_tensor(std::string_view text) {
  Scanner scanner(text);
  Tensor tensor = scanner.tensor();
  if (!scanner.at_end()) scanner.fail_expecting("the end of the tensor");
  return tensor;
}

}  // namespace graphmill
