// Lookup tables from strings or integers to single elements. They belong to the State, by name.
#pragma once

#include "base/files/files.h"
#include "ir/op.h"

namespace graphmill {

class State;

struct HandleTarget;

struct TableAttributes {
  std::string name;
  ElementType key = ElementType::string;
  ElementType value = ElementType::int64;
  // Otherwise it must be filled before it is read, and a key never changes its value.
  bool is_mutable = false;
  void visit(AttributeVisitor& visitor) {
    visitor.field("name", name);
    visitor.field("key", key);
    visitor.field("value", value);
    visitor.field("mutable", is_mutable);
  }
};

struct TableInsertAttributes {
  // Whether a mutable table is emptied first.
  bool replaces = false;
  void visit(AttributeVisitor& visitor) { visitor.field("replace", replaces); }
};

struct TableTypeAttributes {
  ElementType key = ElementType::string;
  ElementType value = ElementType::int64;
  void visit(AttributeVisitor& visitor) {
    visitor.field("key", key);
    visitor.field("value", value);
  }
};

struct TableFileAttributes {
  static constexpr int64_t line_number = -1;
  static constexpr int64_t whole_line = -2;

  int64_t key_column = whole_line;
  int64_t value_column = line_number;
  // How many lines to read, or -1 for all.
  int64_t lines = -1;
  int64_t first_line_number = 0;
  std::string delimiter = "\t";
  void visit(AttributeVisitor& visitor) {
    visitor.field("key_column", key_column);
    visitor.field("value_column", value_column);
    visitor.field("lines", lines);
    visitor.field("first_line_number", first_line_number);
    visitor.field("delimiter", delimiter);
  }
};

// State::named<Asset>(path): a file that came inside a compiled model, and is read in place of the one at
// `path`.
struct Asset {
  std::optional<MappedFile> file;
};

struct TableContents {
  std::string name;
  bool is_mutable = false;
  bool is_filled = false;
  // Two vectors of one length.
  Tensor keys;
  Tensor values;
};

// Equal tables give equal tensors.
std::vector<TableContents> export_tables(State& state);
// The values of each mutable table that holds floats, in no given order.
NamedTensors mutable_table_floats(State& state);
// Does nothing if the state has a table of that name.
void add_table(State& state, const TableContents& contents);

namespace ops {
extern const Op table;
extern const Op table_insert;
extern const Op table_read_file;
extern const Op table_remove;
extern const Op table_find;
extern const Op table_size;
extern const Op table_export;
}  // namespace ops

// Keeps a table alive beyond its State. Null for any other target.
std::shared_ptr<const void> share_table(const HandleTarget* target);
// Whether the target is a table that is mutable, or still to be filled.
bool may_table_change(const HandleTarget* target);

void register_table_ops(OpList& list);

}  // namespace graphmill
