#include "import/tensorflow/restore.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include "base/error_context.h"
#include "import/tensorflow/convert.h"
#include "import/tensorflow/inputs.h"
#include "import/tensorflow/saver.h"
#include "io/checkpoint.h"
#include "ops/variables.h"

namespace graphmill::tensorflow {
namespace {

int64_t data_type_in(const FileNode& node, std::string_view attribute) {
  const auto found = node.attributes.find(attribute);
  return found == node.attributes.end() || found->second.integers.empty() ? 0 : found->second.integers[0];
}

// Reads "8 4 0,2:-" into the whole shape and the slice.
TensorSlice parse_partition(const std::string& text, Dims& whole_shape) {
  const auto number = [&](const std::string& digits) {
    int64_t value = 0;
    if (!absl::SimpleAtoi(digits, &value) || value < 0)
      fail(ErrorKind::bad_model, "the saver's partition '{}' is malformed", text);
    return value;
  };
  const std::vector<std::string> words = absl::StrSplit(text, ' ');
  whole_shape.clear();
  for (const std::string& word : std::span(words).first(words.size() - 1))
    whole_shape.emplace_back(number(word));
  TensorSlice slice;
  for (const auto extent : absl::StrSplit(words.back(), ':')) {
    const std::pair<std::string, std::string> parts = absl::StrSplit(extent, ',');
    slice.starts.push_back(extent == "-" ? 0 : number(parts.first));
    slice.lengths.push_back(extent == "-" ? TensorSlice::whole_axis : number(parts.second));
  }
  return slice;
}

// Unset if the checkpoint lacks the key.
std::optional<Tensor> read_saved(Checkpoint& checkpoint, const SavedTensor& saved, TensorType wanted) {
  const std::optional<Checkpoint::Entry> entry = checkpoint.find(saved.key);
  if (!entry) return std::nullopt;
  std::optional<TensorSlice> slice;
  if (!saved.shape_and_slice.empty()) slice = parse_partition(saved.shape_and_slice, wanted.shape.emplace());
  const TensorType found{element_type_of(entry->data_type), dims_of(entry->shape)};
  if (contradict(wanted, found)) {
    fail(ErrorKind::bad_model, "wrong {}: the model needs {}, but the checkpoint holds {}",
         wanted.element == found.element ? "shape" : "element type", to_string(wanted), to_string(found));
  }
  return checkpoint.read(saved.key, found.element, slice);
}

void add_table_import(Checkpoint& checkpoint, const FileNode& table, std::span<const SavedTensor> saved,
                      GraphFile& imports) {
  FileNode import{table.name + "/restore", "LookupTableImportV2", {table.name}};
  const auto add_input = [&](const SavedTensor& tensor, const char* declared_as, const char* passed_as) {
    const int64_t data_type = data_type_in(table, declared_as);
    std::optional<Tensor> value = read_saved(checkpoint, tensor, {element_type_of(data_type)});
    if (!value) fail(ErrorKind::bad_model, "the key '{}' is missing", tensor.key);
    import.inputs.push_back(import.name + "/" + passed_as);
    import.attributes[passed_as].integers = {data_type};
    imports.nodes.push_back(constant_node(import.inputs.back(), std::move(*value), data_type));
  };
  add_input(saved[0], "key_dtype", "Tin");
  add_input(saved[1], "value_dtype", "Tout");
  imports.nodes.push_back(std::move(import));
}

}  // namespace

GraphFile restore(const ModelFile& model, const std::string& prefix, const std::set<const FileNode*>& needed,
                  State& state) {
  Checkpoint checkpoint(prefix);
  const SavedTensors saved = find_saved_tensors(model);
  // Several nodes may stand for one variable, and the saver knows only one of them.
  std::map<std::string, SavedTensor> saved_variables;
  for (const auto& [node, tensors] : saved) {
    if (is_variable(*node)) saved_variables[variable_name(*node)] = tensors[0];
  }
  GraphFile imports{.producer_version = model.graph.producer_version};
  for (const FileNode* node : needed) {
    if (is_variable(*node)) {
      const std::string name = variable_name(*node);
      SavedTensor& source = saved_variables[name];
      if (model.restore_node.empty() && checkpoint.find(node->name)) source = {node->name};
      state.named<Variable>(name).value = with_context(fmt::format("variable '{}'", name), [&] {
        return read_saved(
            checkpoint, source,
            {element_type_of(data_type_in(*node, "dtype")), declared_shape(model.graph, *node)});
      });
    } else if (saved.contains(node) && saved.at(node).size() == 2) {
      with_context(fmt::format("table '{}'", node->name), [&] {
        imports.nodes.push_back({node->name, node->op, {}, node->attributes});
        add_table_import(checkpoint, *node, saved.at(node), imports);
      });
    }
  }
  return imports;
}

}  // namespace graphmill::tensorflow
