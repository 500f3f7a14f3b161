// Ops that make, change or read strings.
#include "ops/strings/strings.h"

#include "import/tensorflow/node_context.h"
#include "ops/elementwise/unary.h"
#include "ops/shape/shape.h"
#include "ops/strings/string_reduction.h"

namespace graphmill::tensorflow {
namespace {

template <StringEdit edit>
Outputs edit_strings(NodeContext& node) {
  if (!node.text("encoding", "").empty())
    fail(ErrorKind::unsupported, "only ASCII letters can change case, so the encoding must be empty");
  return {node.add(ops::string_edit, node.inputs(), StringEditAttributes{edit})};
}

Outputs length(NodeContext& node) {
  return {node.add(ops::string_length, node.inputs(),
                   StringLengthAttributes{node.text("unit", "BYTE") == "UTF8_CHAR"})};
}

Outputs join(NodeContext& node) {
  Value* separator = node.string(node.text("separator", ""));
  std::vector<Value*> parts = {node.input(0)};
  for (int index = 1; index < node.input_count(); ++index)
    parts.insert(parts.end(), {separator, node.input(index)});
  return {node.add(ops::string_join, parts)};
}

Outputs reduce_join(NodeContext& node) {
  Value* separator = node.string(node.text("separator", ""));
  const Shape axes = node.required_integers(1, "the axes");
  Term joined = node.input(0);
  for (const int64_t axis : axes)
    joined = node.add(ops::string_reduce, {joined, separator}, AxisAttributes{axis});
  if (node.flag("keep_dims") || axes.empty()) return {joined};
  return {joined.squeeze(axes)};
}

Outputs split_at_bytes(NodeContext& node) {
  return node.add_all(
      ops::string_split, node.inputs(),
      StringSplitAttributes{.is_byte_set = true, .skips_empty = node.flag("skip_empty", true)});
}

Outputs split_at_string(NodeContext& node) {
  return node.add_all(ops::string_split, node.inputs(),
                      StringSplitAttributes{.max_splits = node.integer("maxsplit", -1)});
}

Outputs bucket(NodeContext& node) {
  return {node.add(ops::string_bucket, node.inputs(), StringBucketAttributes{node.integer("num_buckets")})};
}

// The static forms have as attributes what the others have as inputs.
Value* input_or_attribute(NodeContext& node, int index, std::string_view name) {
  return index < node.input_count() ? node.input(index) : node.string(node.text(name));
}

Outputs regex_replace(NodeContext& node) {
  return {node.add(
      ops::regex_replace,
      {node.input(0), input_or_attribute(node, 1, "pattern"), input_or_attribute(node, 2, "rewrite")},
      RegexReplaceAttributes{node.flag("replace_global", true)})};
}

Outputs regex_match(NodeContext& node) {
  return {node.add(ops::regex_match, {node.input(0), input_or_attribute(node, 1, "pattern")})};
}

Outputs as_string(NodeContext& node) {
  NumberToStringAttributes attributes = {.flag = node.text("fill", ""),
                                         .width = node.integer("width", -1),
                                         .precision = node.integer("precision", -1)};
  if (node.input(0)->type().element == ElementType::string && attributes.width <= 0) return {node.input(0)};
  // C's printf gives no sign to an unsigned number, and fmt's does.
  if (is_unsigned_integer(node.input(0)->type().element) &&
      (attributes.flag == "+" || attributes.flag == " "))
    attributes.flag.clear();
  if (node.flag("scientific")) attributes.notation = Notation::scientific;
  if (node.flag("shortest")) attributes.notation = Notation::shortest;
  return {node.add(ops::number_to_string, node.inputs(), attributes)};
}

Outputs to_number(NodeContext& node) {
  return {node.add(ops::string_to_number, node.inputs(),
                   CastAttributes{node.type("out_type", ElementType::float32)})};
}

Outputs decode_raw(NodeContext& node) {
  return {node.add(ops::decode_bytes, node.inputs(),
                   DecodeBytesAttributes{.to = node.type("out_type"),
                                         .is_big_endian = !node.flag("little_endian", true)})};
}

}  // namespace

void add_string_converters(ConverterTable& table) {
  table["StringLower"] = {edit_strings<StringEdit::lower>};
  table["StringUpper"] = {edit_strings<StringEdit::upper>};
  table["StringStrip"] = {edit_strings<StringEdit::strip>};
  table["StringLength"] = {length};
  table["StringJoin"] = {join};
  table["ReduceJoin"] = {reduce_join};
  table["StringSplit"] = {split_at_bytes, "indices values shape"};
  table["StringSplitV2"] = {split_at_string, "indices values shape"};
  table["StringToHashBucketFast"] = {bucket};
  table["RegexReplace"] = table["StaticRegexReplace"] = {regex_replace};
  table["RegexFullMatch"] = table["StaticRegexFullMatch"] = {regex_match};
  table["AsString"] = {as_string};
  table["StringToNumber"] = {to_number};
  table["DecodeRaw"] = {decode_raw};
}

}  // namespace graphmill::tensorflow
