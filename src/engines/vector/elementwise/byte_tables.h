// What depends on one 8-bit value alone has 256 possible results, and a table of them replaces its loops. So
// a quantised activation costs one lookup, however it is spelt.
#pragma once

#include <unordered_map>

#include "engines/vector/elementwise/element_loop.h"

namespace graphmill::vector {

// Its operands are the indices, and a table of 256 bytes.
ElementLoop byte_lookup_loop();

// Follows the values of a program, which the caller numbers.
class ByteTables {
 public:
  struct Lookup {
    int index = 0;
    Tensor table;
  };

  void add_constant(int value, const Tensor& number);
  void add_variable(int value, ElementType type);
  // Gives a lookup where that is faster than the loops that lead to the value.
  std::optional<Lookup> add_result(int value, ElementType type, const ElementLoop& loop,
                                   std::span<const int> operands);

 private:
  struct Table {
    // The 8-bit value that it depends on. Unset for a constant, which has one entry.
    std::optional<int> index;
    Tensor entries;
    int cost = 0;
  };

  std::optional<Table> tabulate(ElementType type, const ElementLoop& loop,
                                std::span<const int> operands) const;

  std::unordered_map<int, Table> tables_;
};

}  // namespace graphmill::vector
