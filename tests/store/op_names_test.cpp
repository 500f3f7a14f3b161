// Stored files spell out ops, attributes and choices, so none that a release had may be lost.
#include <gtest/gtest.h>

#include <algorithm>
#include <fstream>
#include <set>
#include <sstream>

#include "ops/upgrade.h"

namespace graphmill {
namespace {

// "name" for each field, or "name=choice" for each of its choices.
class Spellings final : public AttributeVisitor {
 public:
  void field(std::string_view name, bool& /*value*/) override { all.emplace(name); }
  void field(std::string_view name, int64_t& /*value*/) override { all.emplace(name); }
  void field(std::string_view name, float& /*value*/) override { all.emplace(name); }
  void field(std::string_view name, std::string& /*value*/) override { all.emplace(name); }
  void field(std::string_view name, Shape& /*value*/) override { all.emplace(name); }
  void field(std::string_view name, Dims& /*value*/) override { all.emplace(name); }
  void field(std::string_view name, ElementType& /*value*/) override { all.emplace(name); }
  void field(std::string_view name, TensorType& /*value*/) override { all.emplace(name); }
  void field(std::string_view name, Tensor& /*value*/) override { all.emplace(name); }
  void field(std::string_view name, std::vector<Subgraph>& /*value*/) override { all.emplace(name); }

  std::set<std::string> all;

 private:
  size_t choose(std::string_view name, size_t index, std::span<const std::string_view> names) override {
    for (const std::string_view choice : names) all.insert(fmt::format("{}={}", name, choice));
    return index;
  }
};

TEST(StoredNames, EveryOpAndAttributeOfTheReleaseCanBeRead) {
  const OpList ops = readable_ops();
  std::ifstream listing("store/release_0_1/op_names.txt");
  ASSERT_TRUE(listing);
  for (std::string line; std::getline(listing, line);) {
    std::istringstream words(line);
    std::string name;
    int required_inputs = 0;
    int max_inputs = 0;
    ASSERT_TRUE(words >> name >> required_inputs >> max_inputs) << line;
    const auto found = std::ranges::find(ops, name, &Op::name);
    ASSERT_NE(found, ops.end()) << "files may hold " << name;
    const Op& op = **found;
    EXPECT_LE(op.required_inputs, required_inputs) << name;
    EXPECT_GE(op.max_inputs, max_inputs) << name;
    Spellings spellings;
    if (op.default_attributes != nullptr) op.default_attributes().visit(spellings);
    for (std::string word; words >> word;)
      EXPECT_TRUE(spellings.all.contains(word)) << "files may hold " << name << " with " << word;
  }
}

}  // namespace
}  // namespace graphmill
