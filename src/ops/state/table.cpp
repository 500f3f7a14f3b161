#include "ops/state/table.h"

#include <absl/strings/str_split.h>

#include <algorithm>
#include <cstring>
#include <unordered_set>

#include "base/error_context.h"
#include "base/files/files.h"
#include "base/files/input_file.h"
#include "base/pacer.h"
#include "base/wording.h"
#include "ir/evaluate.h"
#include "ir/kernel_context.h"
#include "ops/common/heap.h"
#include "ops/common/size_rules.h"
#include "ops/common/strided_walk.h"
#include "ops/data/locating.h"
#include "ops/elementwise/unary.h"
#include "ops/state/table_entries.h"
#include "ops/strings/strings.h"

namespace graphmill {
namespace {

struct Table final : HandleTarget, TableEntries, std::enable_shared_from_this<Table> {
  bool fits(std::string_view key, std::string_view value) const override {
    const auto is_of = [](std::string_view bytes, ElementType type) {
      return type == ElementType::string || bytes.size() == size_of(type);
    };
    return is_of(key, declared->key) && is_of(value, declared->value);
  }

  std::optional<TableAttributes> declared;
  bool is_filled = false;
};

std::string_view bytes_at(const TensorView& tensor, int64_t index) {
  if (tensor.type == ElementType::string) return tensor.string_at(index);
  const size_t size = size_of(tensor.type);
  return {tensor.as<char>() + index * size, size};
}

// A string is copied, since the table may change while the run goes on.
void store_bytes(const KernelContext& context, const TensorView& tensor, int64_t index,
                 std::string_view bytes) {
  if (tensor.type == ElementType::string) {
    tensor.as<StringElement>()[index] = copy_string(context, bytes);
  } else if (bytes.size() == sizeof(int64_t)) {
    // The usual size, for which the compiler needs no call.
    std::memcpy(tensor.as<int64_t>() + index, bytes.data(), sizeof(int64_t));
  } else {
    std::memcpy(tensor.as<char>() + index * bytes.size(), bytes.data(), bytes.size());
  }
}

Table& table_of(const KernelContext& context) {
  return target_of<Table>(context.input(0), "a table");
}

void require_types(const Table& table, ElementType key, ElementType value) {
  const TableAttributes& declared = *table.declared;
  if (key != declared.key || value != declared.value) {
    fail(ErrorKind::bad_model, "the table '{}' maps {} to {}, not {} to {}", declared.name,
         name_of(declared.key), name_of(declared.value), name_of(key), name_of(value));
  }
}

void insert(Table& table, const TensorView& keys, const TensorView& values) {
  require_types(table, keys.type, values.type);
  ++table.version;
  for (int64_t index = 0; index < keys.size(); ++index) {
    const std::string_view value = bytes_at(values, index);
    std::string& held = table.entries.try_emplace(bytes_at(keys, index), value).first->second;
    if (!table.declared->is_mutable && held != value) {
      fail(ErrorKind::bad_input, "the table '{}' already has another value for the key at position {}",
           table.declared->name, index);
    }
    held = value;
  }
  table.is_filled = true;
}

// As in TensorFlow, a table that is not mutable keeps what its first initialiser gave it.
bool is_final(const Table& table) {
  return table.is_filled && !table.declared->is_mutable;
}

void infer_table(TypeContext& context) {
  const auto& attributes = context.attributes<TableAttributes>();
  if ((attributes.key != ElementType::string && !is_integer(attributes.key)) ||
      attributes.value == ElementType::handle) {
    fail(ErrorKind::unsupported, "a table cannot map {} to {}", name_of(attributes.key),
         name_of(attributes.value));
  }
  context.add_output({ElementType::handle, Dims{}});
}

void run_table(KernelContext& context) {
  const auto& attributes = context.attributes<TableAttributes>();
  auto& table = context.resources->state.named<Table>(attributes.name);
  if (!table.declared) table.declared = attributes;
  require_types(table, attributes.key, attributes.value);
  *context.output().as<HandleTarget*>() = &table;
}

void infer_done(TypeContext& context) {
  context.add_output({ElementType::boolean, Dims{}});
}

void infer_insert(TypeContext& context) {
  const TensorType& values = context.input(2);
  if (contradict({values.element, context.input(1).shape}, {values.element, values.shape})) {
    fail(ErrorKind::bad_model, "the keys {} and the values {} differ in shape", to_string(context.input(1)),
         to_string(values));
  }
  infer_done(context);
}

bool holds_as_many(const Table& table, const TensorView& keys) {
  std::unordered_set<std::string_view> distinct;
  for (int64_t index = 0; index < keys.size(); ++index) distinct.insert(bytes_at(keys, index));
  return distinct.size() == table.entries.size();
}

void run_insert(KernelContext& context) {
  Table& table = table_of(context);
  if (table.declared->is_mutable && context.attributes<TableInsertAttributes>().replaces)
    table.entries.clear();
  const TensorView& keys = context.input(1);
  if (!table.declared->is_mutable && keys.size() == 0)
    fail(ErrorKind::bad_input, "the table '{}' is given no keys", table.declared->name);
  if (!is_final(table)) {
    insert(table, keys, context.input(2));
  } else if (!holds_as_many(table, keys)) {
    fail(ErrorKind::bad_input, "the table '{}' is already initialised with other keys", table.declared->name);
  }
  *context.output().as<bool>() = true;
}

void infer_read_file(TypeContext& context) {
  require_element(context.input(1), ElementType::string, "the path");
  require_element_count(context.input(1), 1, "the path");
  if (context.attributes<TableFileAttributes>().delimiter.size() != 1)
    fail(ErrorKind::bad_model, "the delimiter must be one character");
  infer_done(context);
}

Tensor column_of(const std::vector<std::string>& lines, int64_t column, ElementType type,
                 const TableFileAttributes& attributes) {
  std::vector<std::string> cells(lines.size());
  Pacer pacer;
  for (size_t line = 0; line < lines.size(); ++line) {
    pacer.count();
    if (lines[line].empty()) fail(ErrorKind::bad_input, "line {} is empty", line + 1);
    if (column == TableFileAttributes::line_number) {
      cells[line] = std::to_string(static_cast<int64_t>(line + attributes.first_line_number));
    } else if (column == TableFileAttributes::whole_line) {
      cells[line] = lines[line];
    } else {
      const std::vector<std::string> parts = absl::StrSplit(lines[line], attributes.delimiter[0]);
      if (column < 0 || column >= std::ssize(parts))
        fail(ErrorKind::bad_input, "line {} has no column {}", line + 1, column);
      cells[line] = parts[column];
    }
  }
  const Tensor texts = Tensor::from_strings({std::ssize(lines)}, std::move(cells));
  return type == ElementType::string ? texts : evaluate(ops::string_to_number, {texts}, CastAttributes{type});
}

void run_read_file(KernelContext& context) {
  const auto& attributes = context.attributes<TableFileAttributes>();
  Table& table = table_of(context);
  const std::string path(context.input(1).string_at(0));
  const std::optional<MappedFile>& carried = context.resources->state.named<Asset>(path).file;
  const std::string located = carried ? path : files_of(*context.resources).locate_file(path);
  with_context(located, [&] {
    std::string text = carried ? std::string(carried->bytes) : InputFile(located).contents();
    // As in TensorFlow, every carriage return is dropped, and a byte order mark stays.
    std::erase(text, '\r');
    std::vector<std::string> lines = absl::StrSplit(text, '\n');
    if (!lines.empty() && lines.back().empty()) lines.pop_back();
    if (attributes.lines > std::ssize(lines))
      fail(ErrorKind::bad_input, "{} lines are needed, but there are {}", attributes.lines, lines.size());
    if (attributes.lines >= 0) lines.resize(attributes.lines);
    if (lines.empty()) fail(ErrorKind::bad_input, "the vocabulary is empty");
    if (is_final(table)) return;
    insert(table, column_of(lines, attributes.key_column, table.declared->key, attributes),
           column_of(lines, attributes.value_column, table.declared->value, attributes));
  });
  *context.output().as<bool>() = true;
}

void run_remove(KernelContext& context) {
  Table& table = table_of(context);
  const TensorView& keys = context.input(1);
  require_types(table, keys.type, table.declared->value);
  if (!table.declared->is_mutable)
    fail(ErrorKind::bad_model, "the table '{}' is not mutable", table.declared->name);
  for (int64_t index = 0; index < keys.size(); ++index) table.entries.erase(bytes_at(keys, index));
  ++table.version;
  *context.output().as<bool>() = true;
}

void infer_find(TypeContext& context) {
  context.add_output({context.input(2).element, context.input(1).shape});
}

template <typename KeyAt>
[[gnu::flatten]] void find_each(const KernelContext& context, const Table& table, const KeyAt& key_at) {
  const TensorView& output = context.output();
  const TensorView& fallback = context.input(2);
  const int64_t count = output.size();
  const bool is_shared = fallback.size() == 1;
  const std::string_view shared = is_shared ? bytes_at(fallback, 0) : "";
  Pacer pacer;
  for (int64_t index = 0; index < count; ++index) {
    pacer.count();
    const auto found = table.entries.find(key_at(index));
    const std::string_view otherwise = is_shared ? shared : bytes_at(fallback, index);
    store_bytes(context, output, index, found != table.entries.end() ? found->second : otherwise);
  }
}

void run_find(KernelContext& context) {
  const Table& table = table_of(context);
  const TensorView& keys = context.input(1);
  const TensorView& fallback = context.input(2);
  require_types(table, keys.type, fallback.type);
  if (!table.is_filled && !table.declared->is_mutable) {
    fail(ErrorKind::bad_input, "the table '{}' is not initialised; run its initialiser with {}",
         table.declared->name, option("init"));
  }
  if (fallback.size() != 1 && fallback.shape != keys.shape)
    fail(ErrorKind::bad_input, "the default has shape {}, but the keys {}", to_string(fallback.shape),
         to_string(keys.shape));
  if (keys.type == ElementType::int64) {
    // A known length makes hashing and comparing a few instructions.
    find_each(context, table, [&](int64_t index) {
      return std::string_view(keys.as<char>() + index * sizeof(int64_t), sizeof(int64_t));
    });
  } else {
    find_each(context, table, [&](int64_t index) { return bytes_at(keys, index); });
  }
}

void infer_size(TypeContext& context) {
  context.add_output({ElementType::int64, Dims{}});
}

void run_size(KernelContext& context) {
  *context.output().as<int64_t>() = std::ssize(table_of(context).entries);
}

void infer_export(TypeContext& context) {
  const auto& types = context.attributes<TableTypeAttributes>();
  context.outputs = {{types.key, Dims{Dim::unknown()}}, {types.value, Dims{Dim::unknown()}}};
}

void run_export(KernelContext& context) {
  Table& table = table_of(context);
  const auto& types = context.attributes<TableTypeAttributes>();
  require_types(table, types.key, types.value);
  const TensorView& keys = context.allocate_output(0, {std::ssize(table.entries)});
  const TensorView& values = context.allocate_output(1, {std::ssize(table.entries)});
  int64_t index = 0;
  for (const auto* entry : table.sorted_entries()) {
    store_bytes(context, keys, index, entry->first);
    store_bytes(context, values, index++, entry->second);
  }
}

Tensor vector_of(ElementType type, std::vector<std::string> elements) {
  const Shape shape{std::ssize(elements)};
  if (type == ElementType::string) return Tensor::from_strings(shape, std::move(elements));
  Tensor tensor = Tensor::uninitialised(type, shape);
  for (size_t index = 0; index < elements.size(); ++index)
    std::memcpy(address_of(tensor, index), elements[index].data(), size_of(type));
  return tensor;
}

}  // namespace

std::vector<TableContents> export_tables(State& state) {
  std::vector<TableContents> tables;
  for (const auto& [name, table] : state.all<Table>()) {
    if (!table->declared) continue;
    std::vector<std::string> keys;
    std::vector<std::string> values;
    for (const auto* entry : table->sorted_entries()) {
      keys.push_back(entry->first);
      values.push_back(entry->second);
    }
    tables.push_back({name, table->declared->is_mutable, table->is_filled,
                      vector_of(table->declared->key, std::move(keys)),
                      vector_of(table->declared->value, std::move(values))});
  }
  return tables;
}

NamedTensors mutable_table_floats(State& state) {
  NamedTensors floats;
  for (const auto& [name, table] : state.all<Table>()) {
    if (!table->declared || !table->declared->is_mutable || !is_float(table->declared->value)) continue;
    const Tensor values = Tensor::uninitialised(table->declared->value, {std::ssize(table->entries)});
    char* target = values.as<char>();
    for (const auto& entry : table->entries) target = std::ranges::copy(entry.second, target).out;
    floats.emplace_back(name, values);
  }
  return floats;
}

void add_table(State& state, const TableContents& contents) {
  if (contents.keys.shape != contents.values.shape)
    fail(ErrorKind::bad_model, "the keys and the values of the table '{}' differ in shape", contents.name);
  auto& table = state.named<Table>(contents.name);
  if (table.declared) return;
  table.declared = {contents.name, contents.keys.type, contents.values.type, contents.is_mutable};
  table.entries.reserve(contents.keys.size());
  insert(table, contents.keys, contents.values);
  table.is_filled = contents.is_filled;
}

constinit const Op ops::table = {.name = "Table",
                                 .summary = "A handle to the named lookup table.",
                                 .inputs = "",
                                 .default_attributes = defaults_of<TableAttributes>,
                                 .infer = infer_table,
                                 .kernel = run_table,
                                 .has_effects = true};
constinit const Op ops::table_insert = {.name = "TableInsert",
                                        .summary = "Adds entries, or replaces all.",
                                        .inputs = "table, keys, values",
                                        .default_attributes = defaults_of<TableInsertAttributes>,
                                        .infer = infer_insert,
                                        .kernel = run_insert,
                                        .has_effects = true,
                                        .updates_table = true};
constinit const Op ops::table_read_file = {.name = "TableReadFile",
                                           .summary = "Fills the table from the columns of a text file.",
                                           .inputs = "table, path",
                                           .default_attributes = defaults_of<TableFileAttributes>,
                                           .infer = infer_read_file,
                                           .kernel = run_read_file,
                                           .has_effects = true,
                                           .path_input = 1};
constinit const Op ops::table_remove = {.name = "TableRemove",
                                        .summary = "Removes entries.",
                                        .inputs = "table, keys",
                                        .infer = infer_done,
                                        .kernel = run_remove,
                                        .has_effects = true,
                                        .updates_table = true};
constinit const Op ops::table_find = {
    .name = "TableFind",
    .summary = "The keys' values. The default is one element, or one for each key.",
    .inputs = "table, keys, default",
    .infer = infer_find,
    .kernel = run_find,
    .has_effects = true};
constinit const Op ops::table_size = {.name = "TableSize",
                                      .summary = "The int64 number of entries.",
                                      .inputs = "table",
                                      .infer = infer_size,
                                      .kernel = run_size,
                                      .has_effects = true};
constinit const Op ops::table_export = {.name = "TableExport",
                                        .summary = "The keys and the values, in no given order.",
                                        .inputs = "table",
                                        .default_attributes = defaults_of<TableTypeAttributes>,
                                        .infer = infer_export,
                                        .kernel = run_export,
                                        .has_effects = true};

std::shared_ptr<const void> share_table(const HandleTarget* target) {
  const auto* table = dynamic_cast<const Table*>(target);
  return table != nullptr ? table->shared_from_this() : nullptr;
}

TableEntries* mutable_entries_of(const TensorView& handle) {
  if (handle.type != ElementType::handle || handle.size() != 1) return nullptr;
  auto* table = dynamic_cast<Table*>(*handle.as<HandleTarget*>());
  return table != nullptr && table->declared->is_mutable ? table : nullptr;
}

bool may_table_change(const HandleTarget* target) {
  const auto* table = dynamic_cast<const Table*>(target);
  return table != nullptr && (table->declared->is_mutable || !table->is_filled);
}

void register_table_ops(OpList& list) {
  list.insert(list.end(), {&ops::table, &ops::table_insert, &ops::table_read_file, &ops::table_remove,
                           &ops::table_find, &ops::table_size, &ops::table_export});
}

}  // namespace graphmill
