// Text tests: the .gmir files under tests/ops and tests/passes. A file holds cases, each a graph (without the
// "gmir 1" line) and directives in comments:
//
//   # case: NAME            starts a case
//   # passes: A,B           the passes to run; under tests/passes, the folder's name by default
//   # expect: TEXT          the printed result holds this, after what the previous `expect` found
//   # expect-not: TEXT      the printed result does not hold this
//   # unchanged             the passes change nothing
//   # feed NAME: TENSOR     an input's value; the default is seeded, with each symbol from 2 to 4
//   # value NAME: TENSOR    an output's value
//   # error: TEXT           reading, rewriting or running the graph fails with this in the message
//
// In a tensor, `{random}` stands for seeded elements. Each case runs on the plain kernels before and after
// its passes and once fully optimised; the results must agree, and the checker must accept each memory plan.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace graphmill {

struct GraphCase {
  std::string name;
  std::string file;
  int line = 0;
  std::string text;
  std::vector<std::string> passes;
  std::vector<std::string> expected;
  std::vector<std::string> unexpected;
  bool is_unchanged = false;
  std::map<std::string, std::string> feeds;
  std::map<std::string, std::string> values;
  std::optional<std::string> error;
};

// All cases under the folder.
std::vector<GraphCase> read_cases(const std::string& folder);

}  // namespace graphmill
