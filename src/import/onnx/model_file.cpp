#include "import/onnx/model_file.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <limits>

#include "base/error.h"
#include "base/files.h"
#include "import/onnx/data_types.h"
#include "import/onnx/tensor_data.h"
#include "onnx_schema.pb.h"

namespace graphmill::onnx {
namespace {

constexpr int graph_field = 7;
constexpr int initializer_field = 5;

enum AttributeType { untyped = 0, one_float = 1, one_int = 2, one_string = 3, float_list = 6, int_list = 7 };

[[noreturn]] void fail_to_parse() {
  fail(ErrorKind::bad_model, "is not an ONNX model, or is cut off or damaged");
}

// Parses all but one field of a message, and returns where that field's values lie. Protobuf would copy them,
// and they hold the weights.
std::vector<std::string_view> parse_except(int field, std::string_view bytes,
                                           google::protobuf::MessageLite& message) {
  using Wire = google::protobuf::internal::WireFormatLite;
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(bytes.data()),
                                                static_cast<int>(bytes.size()));
  std::vector<std::string_view> values;
  std::string other_fields;
  for (size_t start = 0; start < bytes.size(); start = stream.CurrentPosition()) {
    const uint32_t tag = stream.ReadTag();
    if (tag == Wire::MakeTag(field, Wire::WIRETYPE_LENGTH_DELIMITED)) {
      int size = 0;
      if (!stream.ReadVarintSizeAsInt(&size) || !stream.Skip(size)) fail_to_parse();
      values.push_back(bytes.substr(stream.CurrentPosition() - size, size));
    } else {
      if (!Wire::SkipField(&stream, tag)) fail_to_parse();
      other_fields += bytes.substr(start, stream.CurrentPosition() - start);
    }
  }
  if (!message.MergeFromString(other_fields)) fail_to_parse();
  return values;
}

bool is_own_domain(const std::string& domain) {
  return domain.empty() || domain == "ai.onnx";
}

std::string qualified_op(const schema::Node& node) {
  return is_own_domain(node.domain()) ? node.op_type() : node.domain() + "." + node.op_type();
}

// Early files have no `type`, and some writers leave out a value that is zero or empty.
AttributeValue read_attribute(schema::Attribute& attribute, const std::string& path) {
  const auto holds = [&](AttributeType type, bool has_value) {
    return attribute.type() == type || (attribute.type() == untyped && has_value);
  };
  if (holds(one_float, attribute.has_f())) return attribute.f();
  if (holds(one_int, attribute.has_i())) return attribute.i();
  if (holds(one_string, attribute.has_s())) return attribute.s();
  if (holds(float_list, !attribute.floats().empty())) {
    return std::vector<double>(attribute.floats().begin(), attribute.floats().end());
  }
  if (holds(int_list, !attribute.ints().empty())) {
    return std::vector<int64_t>(attribute.ints().begin(), attribute.ints().end());
  }
  if (attribute.has_t()) return store_tensor(std::move(*attribute.mutable_t()), path, std::nullopt);
  return {};
}

// Protobuf's limit on nesting bounds the recursion.
void survey_subgraphs(const schema::Node& owner, FileNode& result) {
  for (const schema::Attribute& attribute : owner.attribute()) {
    for (const schema::Node& node : attribute.g().node()) {
      result.subgraph_ops.push_back(qualified_op(node));
      result.subgraph_reads.insert(result.subgraph_reads.end(), node.input().begin(), node.input().end());
      survey_subgraphs(node, result);
    }
  }
}

FileNode read_node(schema::Node& node, const std::string& path) {
  FileNode result{.name = node.name(),
                  .op = qualified_op(node),
                  .inputs = {node.input().begin(), node.input().end()},
                  .outputs = {node.output().begin(), node.output().end()}};
  for (const std::string& output : result.outputs) {
    if (result.name.empty()) result.name = output;
  }
  survey_subgraphs(node, result);
  for (schema::Attribute& attribute : *node.mutable_attribute()) {
    result.attributes[attribute.name()] = read_attribute(attribute, path);
  }
  return result;
}

Dim read_dim(const schema::ValueInfo::Dimension& dim) {
  if (dim.has_dim_value()) return dim.dim_value() >= 0 ? Dim(dim.dim_value()) : Dim::unknown();
  // Exporters write these for "any size", so two of them need not be equal.
  for (const std::string_view placeholder : {"", "?", "*", "-1", "None", "none", "unknown"}) {
    if (dim.dim_param() == placeholder) return Dim::unknown();
  }
  return Dim::symbol(dim.dim_param());
}

Declaration read_declaration(const schema::ValueInfo& info) {
  const schema::ValueInfo::Type& type = info.type();
  const int64_t data_type = type.tensor_type().elem_type();
  Declaration result{.name = info.name(), .element = find_element_type(data_type)};
  if (data_type != 0 && !result.element) result.unsupported_type = data_type_name(data_type);
  if (type.has_sequence_type()) result.unsupported_type = "sequence";
  if (type.has_map_type()) result.unsupported_type = "map";
  if (type.has_sparse_tensor_type()) result.unsupported_type = "sparse tensor";
  if (type.has_optional_type()) result.unsupported_type = "optional";
  if (type.tensor_type().has_shape()) {
    result.shape.emplace();
    for (const auto& dim : type.tensor_type().shape().dim()) result.shape->push_back(read_dim(dim));
  }
  return result;
}

std::vector<Declaration> read_declarations(
    const google::protobuf::RepeatedPtrField<schema::ValueInfo>& infos) {
  std::vector<Declaration> result;
  result.reserve(infos.size());
  for (const schema::ValueInfo& info : infos) result.push_back(read_declaration(info));
  return result;
}

int64_t read_opset(const schema::Model& model) {
  // Opsets came with version 3 of the format.
  if (model.opset_import().empty() && model.ir_version() < 3) return 1;
  if (model.opset_import().empty()) fail(ErrorKind::bad_model, "names no opset; the file may be cut off");
  for (const schema::Model::Opset& opset : model.opset_import()) {
    if (is_own_domain(opset.domain())) return opset.version();
  }
  return 0;
}

void read_initializer(std::string_view bytes, std::string_view file, const std::string& path,
                      ModelFile& model) {
  schema::Tensor tensor;
  const std::vector<std::string_view> raw = parse_except(schema::Tensor::kRawDataFieldNumber, bytes, tensor);
  std::optional<ByteRange> range;
  if (!raw.empty()) range = {static_cast<size_t>(raw.back().data() - file.data()), raw.back().size()};
  if (range && path.empty()) range->held = raw.back().data();
  std::string name = tensor.name();
  model.weights.emplace_back(std::move(name), store_tensor(std::move(tensor), path, range));
}

Tensor refuse_sparse_tensor() {
  fail(ErrorKind::unsupported, "sparse tensors are not supported");
}

}  // namespace

ModelFile read_model_file(const ModelSource& source) {
  const std::string& path = source.path;
  const MappedFile file = source.open();
  if (file.bytes.empty()) fail(ErrorKind::bad_model, "is empty");
  refuse_lfs_pointer(file.bytes);
  if (file.bytes.size() > std::numeric_limits<int>::max()) {
    fail(ErrorKind::limit, "is larger than 2 GiB, the most that an ONNX file holds without external data");
  }
  schema::Model header;
  const std::vector<std::string_view> graphs = parse_except(graph_field, file.bytes, header);
  if (graphs.size() != 1) fail_to_parse();

  ModelFile model{.opset = read_opset(header)};
  schema::Graph graph;
  for (const std::string_view bytes : parse_except(initializer_field, graphs.front(), graph)) {
    read_initializer(bytes, file.bytes, path, model);
  }
  for (const schema::SparseTensor& sparse : graph.sparse_initializer()) {
    model.weights.emplace_back(sparse.values().name(), StoredTensor{.read = refuse_sparse_tensor});
  }
  for (schema::Node& node : *graph.mutable_node()) model.nodes.push_back(read_node(node, path));
  model.inputs = read_declarations(graph.input());
  model.outputs = read_declarations(graph.output());
  model.inner_tensors = read_declarations(graph.value_info());
  return model;
}

}  // namespace graphmill::onnx
