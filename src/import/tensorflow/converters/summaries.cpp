// Summaries of TensorFlow 1 and 2. Where they go and their step numbers are for the caller to say, so a
// graph's own writers do nothing.
#include "import/tensorflow/node_context.h"
#include "io/event_file.h"
#include "ops/state/summary.h"

namespace graphmill::tensorflow {
namespace {

// `tag` is the position of an input. Without one, the node's name is the tag.
void report(NodeContext& node, SummaryAttributes attributes, std::optional<int> tag, Value* value) {
  const std::optional<Tensor> known = tag ? node.known_input(*tag) : Tensor::from_strings({}, {node.name()});
  if (known && known->type == ElementType::string && known->size() == 1) {
    attributes.name = known->string_at(0);
    node.add(ops::summary, {value}, std::move(attributes));
  } else {
    node.add(ops::summary, {value, node.input(*tag)}, std::move(attributes));
  }
}

Value* first_images(NodeContext& node, int index) {
  return node.input(index).slice({0}, {node.integer("max_images", 3)}, {0});
}

// A tensor for another of TensorBoard's plugins is dropped.
void report_tensor(NodeContext& node, int tag, int value, int metadata) {
  const Tensor bytes = node.required_constant(metadata, "the summary's metadata");
  if (bytes.type != ElementType::string || bytes.size() != 1)
    fail(ErrorKind::bad_model, "the summary's metadata must be one string");
  const std::string plugin = plugin_named_in(bytes.string_at(0));
  const std::map<std::string_view, SummaryKind> kinds = {{"scalars", SummaryKind::scalar},
                                                         {"histograms", SummaryKind::histogram},
                                                         {"images", SummaryKind::image},
                                                         {"text", SummaryKind::text}};
  if (kinds.contains(plugin))
    report(node, {.kind = kinds.at(plugin), .has_buckets = plugin == "histograms"}, tag, node.input(value));
}

// Stands for a serialised summary or a writer, which only order other nodes.
Outputs token(NodeContext& node) {
  return {node.string("")};
}

Outputs ignore(NodeContext& /*node*/) {
  return {};
}

// TensorFlow 1's ops start with (tag, value), and the writing ops with (writer, step, tag, value).
template <SummaryKind kind, int tag>
Outputs convert_summary(NodeContext& node) {
  report(node, {.kind = kind}, tag,
         kind == SummaryKind::image ? first_images(node, tag + 1) : node.input(tag + 1));
  return tag == 0 ? token(node) : Outputs();
}

Outputs convert_untagged_tensor(NodeContext& node) {
  if (node.input(0)->type().element == ElementType::string)
    report(node, {.kind = SummaryKind::text}, std::nullopt, node.input(0));
  return token(node);
}

Outputs convert_tensor(NodeContext& node) {
  report_tensor(node, 0, 1, 2);
  return token(node);
}

Outputs convert_write(NodeContext& node) {
  report_tensor(node, 3, 2, 4);
  return {};
}

}  // namespace

void add_summary_converters(ConverterTable& table) {
  table.insert({
      {"ScalarSummary", {convert_summary<SummaryKind::scalar, 0>}},
      {"HistogramSummary", {convert_summary<SummaryKind::histogram, 0>}},
      {"ImageSummary", {convert_summary<SummaryKind::image, 0>}},
      {"TensorSummary", {convert_untagged_tensor}},
      {"TensorSummaryV2", {convert_tensor}},
      {"MergeSummary", {token}},
      {"SummaryWriter", {token}},
      {"CreateSummaryFileWriter", {ignore}},
      {"FlushSummaryWriter", {ignore}},
      {"CloseSummaryWriter", {ignore}},
      {"WriteScalarSummary", {convert_summary<SummaryKind::scalar, 2>}},
      {"WriteHistogramSummary", {convert_summary<SummaryKind::histogram, 2>}},
      {"WriteImageSummary", {convert_summary<SummaryKind::image, 2>}},
      {"WriteSummary", {convert_write}},
  });
}

}  // namespace graphmill::tensorflow
