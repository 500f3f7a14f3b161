// Finding, reading and decoding files.
#include "ops/data/decoding.h"

#include "import/tensorflow/node_context.h"

namespace graphmill::tensorflow {
namespace {

// As in TensorFlow, each of these ops takes either format.
Outputs decode_image(NodeContext& node) {
  if (node.type("dtype", ElementType::uint8) != ElementType::uint8)
    fail(ErrorKind::unsupported, "images can be decoded only to uint8");
  return {
      node.add(ops::decode_image, node.inputs(),
               DecodeImageAttributes{.channels = node.integer("channels", 0),
                                     .ratio = node.integer("ratio", 1),
                                     .has_fast_transform = node.text("dct_method", "") != "INTEGER_ACCURATE",
                                     .has_fancy_upscaling = node.flag("fancy_upscaling", true)})};
}

Outputs decode_csv(NodeContext& node) {
  return node.add_all(ops::decode_csv, node.inputs(),
                      CsvAttributes{.delimiter = node.text("field_delim", ","),
                                    .has_quotes = node.flag("use_quote_delim", true),
                                    .missing = node.text("na_value", ""),
                                    .columns = node.list("select_cols").integers});
}

}  // namespace

void add_decoding_converters(ConverterTable& table) {
  table["DecodeImage"] = table["DecodeJpeg"] = table["DecodePng"] = {decode_image};
  table["DecodeCSV"] = {decode_csv};
  table["MatchingFiles"] = {direct<ops::matching_files>};
  table["ReadFile"] = {direct<ops::read_file>};
}

}  // namespace graphmill::tensorflow
