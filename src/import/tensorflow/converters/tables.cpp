// Lookup tables.
#include "import/tensorflow/builder.h"
#include "ops/state/table.h"

namespace graphmill::tensorflow {
namespace {

template <bool is_mutable>
Outputs new_table(NodeContext& node) {
  std::string name = node.text("shared_name", "");
  if (name.empty()) name = node.flag("use_node_name_sharing") ? node.site().step.node->name : node.name();
  if (const std::string container = node.text("container", ""); !container.empty())
    name = container + "/" + name;
  return {node.add(ops::table, {},
                   TableAttributes{.name = name,
                                   .key = node.type("key_dtype"),
                                   .value = node.type("value_dtype"),
                                   .is_mutable = is_mutable})};
}

template <bool replaces>
Outputs insert(NodeContext& node) {
  node.add(ops::table_insert, node.inputs(), TableInsertAttributes{replaces});
  return {};
}

Outputs read_text_file(NodeContext& node) {
  node.add(ops::table_read_file, node.inputs(),
           TableFileAttributes{.key_column = node.integer("key_index"),
                               .value_column = node.integer("value_index"),
                               .lines = node.integer("vocab_size", -1),
                               .first_line_number = node.integer("offset", 0),
                               .delimiter = node.text("delimiter", "\t")});
  return {};
}

Outputs export_entries(NodeContext& node) {
  return node.add_all(ops::table_export, node.inputs(),
                      TableTypeAttributes{.key = node.type("Tkeys"), .value = node.type("Tvalues")});
}

}  // namespace

void add_table_converters(ConverterTable& table) {
  table["HashTable"] = table["HashTableV2"] = {new_table<false>};
  table["MutableHashTable"] = table["MutableHashTableV2"] = {new_table<true>};
  table["InitializeTable"] = table["InitializeTableV2"] = {insert<false>};
  table["InitializeTableFromTextFile"] = table["InitializeTableFromTextFileV2"] = {read_text_file};
  table["LookupTableImport"] = table["LookupTableImportV2"] = {insert<true>};
  table["LookupTableInsert"] = table["LookupTableInsertV2"] = {insert<false>};
  table["LookupTableRemoveV2"] = {direct<ops::table_remove>};
  table["LookupTableFind"] = table["LookupTableFindV2"] = {direct<ops::table_find>};
  table["LookupTableSize"] = table["LookupTableSizeV2"] = {direct<ops::table_size>};
  table["LookupTableExport"] = table["LookupTableExportV2"] = {export_entries, "keys values"};
}

}  // namespace graphmill::tensorflow
