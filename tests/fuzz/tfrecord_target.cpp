// The input is a TFRecord file, plain or compressed, whose records are parsed as examples in every way.
#include "fuzz/sealing.h"
#include "fuzz/target.h"
#include "io/tfrecord_reader.h"
#include "ir/evaluate.h"
#include "ops/strings/example.h"

namespace graphmill::fuzz {
namespace {

std::vector<std::string> records_of(std::string_view input) {
  put_file("input.tfrecord", input);
  const std::string_view zlib_or_none = input.starts_with("\x78\x9C") ? "ZLIB" : "";
  FileStream file("input.tfrecord", input.starts_with("\x1F\x8B") ? "GZIP" : zlib_or_none);
  std::vector<std::string> records;
  while (std::optional<std::string> record = read_tfrecord(file)) records.push_back(std::move(*record));
  return records;
}

void read_features(const Tensor& records) {
  State state;
  Resources resources(state);
  const auto run = [&](const Op& op, std::vector<const TensorView*> inputs, const Attributes& attributes) {
    return evaluate(op, inputs, attributes, resources, {});
  };
  const Tensor examples = run(ops::parse_examples, {&records}, {})[0];
  const Tensor may_be_missing = Tensor::from_integers(ElementType::boolean, {}, {1});
  // The seeds name each feature after its type.
  for (const Tensor& filler :
       {Tensor::from_strings({}, {""}), Tensor::from_doubles(ElementType::float32, {}, {0}),
        Tensor::from_integers(ElementType::int64, {}, {0})}) {
    const ElementType type = filler.type;
    const Tensor key = Tensor::from_strings({}, {std::string(name_of(type))});
    for (const Shape& shape : {Shape{}, Shape{-1}, Shape{-1, 2}})
      allow_refusal(
          [&] { run(ops::dense_feature, {&examples, &key, &filler}, DenseFeatureAttributes{shape}); });
    for (const Op* op : {&ops::sparse_feature, &ops::sparse_feature_list})
      allow_refusal([&] { run(*op, {&examples, &key}, FeatureAttributes{type}); });
    allow_refusal([&] {
      run(ops::dense_feature_list, {&examples, &key, &may_be_missing}, DenseListAttributes{type, {2}});
    });
  }
}

}  // namespace

void read(std::string_view input) {
  const std::vector<std::string> records = records_of(input);
  read_features(Tensor::from_strings({std::ssize(records)}, records));
}

std::string mutate(const std::string& input, Random& random) {
  std::vector<std::string> records;
  if (!one_in(4, random)) allow_refusal([&] { records = records_of(input); });
  if (records.empty()) return mutate_bytes(input);
  if (one_in(10, random)) records.push_back(pick(records, random));
  std::string& chosen = pick(records, random);
  chosen = mutate_message(chosen, random);
  std::string file;
  for (const std::string& record : records) {
    const std::string length = bytes_of<std::uint64_t>(record.size());
    file.append(length).append(seal_of(length)).append(record).append(seal_of(record));
  }
  return file;
}

}  // namespace graphmill::fuzz
