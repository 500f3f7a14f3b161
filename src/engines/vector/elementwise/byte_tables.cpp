#include "engines/vector/elementwise/byte_tables.h"

#include <numeric>

namespace graphmill::vector {
namespace {

constexpr int64_t byte_values = 256;

}  // namespace

void ByteTables::add_constant(int value, const Tensor& number) {
  tables_[value] = {.entries = number};
}

void ByteTables::add_variable(int value, ElementType type) {
  if (type != ElementType::int8 && type != ElementType::uint8) return;
  const Tensor entries = Tensor::uninitialised(type, {byte_values});
  std::iota(entries.as<std::uint8_t>(), entries.as<std::uint8_t>() + byte_values, std::uint8_t{0});
  tables_[value] = {.index = value, .entries = entries};
}

std::optional<ByteTables::Lookup> ByteTables::add_result(int value, ElementType type, const ElementLoop& loop,
                                                         std::span<const int> operands) {
  std::optional<Table> table = tabulate(type, loop, operands);
  if (!table) {
    add_variable(value, type);
    return std::nullopt;
  }
  tables_[value] = *table;
  if (size_of(type) != 1 || table->cost <= byte_lookup_loop().cost) return std::nullopt;
  return Lookup{.index = table->index.value(), .table = table->entries};
}

std::optional<ByteTables::Table> ByteTables::tabulate(ElementType type, const ElementLoop& loop,
                                                      std::span<const int> operands) const {
  Table result;
  std::vector<Run> runs;
  for (const int operand : operands) {
    const auto found = tables_.find(operand);
    if (found == tables_.end()) return std::nullopt;
    const Table& table = found->second;
    if (table.index && result.index && table.index != result.index) return std::nullopt;
    if (table.index) result.index = table.index;
    result.cost = std::max(result.cost, table.cost);
    runs.push_back({.data = table.entries.data, .repeats = !table.index});
  }
  if (!result.index) return std::nullopt;
  result.cost += loop.cost;
  result.entries = Tensor::uninitialised(type, {byte_values});
  try {
    loop(runs.data(), result.entries.data, byte_values);
  } catch (const Error&) {
    // The run may never meet the value that fails, such as a divisor of zero.
    return std::nullopt;
  }
  return result;
}

}  // namespace graphmill::vector
