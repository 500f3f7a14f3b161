#include "graphs/case_file.h"

#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <filesystem>
#include <fstream>
#include <set>

#include "base/error.h"

namespace graphmill {
namespace {

void read_directive(absl::string_view line, GraphCase& test) {
  const auto read_named = [&](std::map<std::string, std::string>& tensors) {
    const std::pair<std::string, std::string> parts = absl::StrSplit(line, absl::MaxSplits(": ", 1));
    tensors.insert(parts);
  };
  if (absl::ConsumePrefix(&line, "# passes:"))
    test.passes = absl::StrSplit(line, absl::ByAnyChar(", "), absl::SkipEmpty());
  if (absl::ConsumePrefix(&line, "# expect: ")) test.expected.emplace_back(line);
  if (absl::ConsumePrefix(&line, "# expect-not: ")) test.unexpected.emplace_back(line);
  if (absl::ConsumePrefix(&line, "# unchanged")) test.is_unchanged = true;
  if (absl::ConsumePrefix(&line, "# feed ")) read_named(test.feeds);
  if (absl::ConsumePrefix(&line, "# value ")) read_named(test.values);
  if (absl::ConsumePrefix(&line, "# error: ")) test.error = std::string(line);
}

void read_file(const std::filesystem::path& path, std::vector<GraphCase>& cases) {
  std::ifstream file(path);
  const size_t first = cases.size();
  int number = 1;
  for (std::string line; std::getline(file, line); ++number) {
    absl::string_view rest = line;
    if (absl::ConsumePrefix(&rest, "# case: ")) {
      // Blank lines keep the parser's line numbers those of the file.
      cases.push_back({.name = std::string(rest),
                       .file = path,
                       .line = number,
                       .text = "gmir 1" + std::string(number, '\n')});
      if (*path.begin() == "passes") cases.back().passes = {path.parent_path().filename()};
    } else if (cases.size() > first) {
      read_directive(absl::StripAsciiWhitespace(line), cases.back());
      cases.back().text += line + '\n';
    }
  }
  if (cases.size() == first) fail(ErrorKind::bad_input, "{} holds no case", path.string());
}

}  // namespace

std::vector<GraphCase> read_cases(const std::string& folder) {
  std::set<std::filesystem::path> paths;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (entry.path().extension() == ".gmir") paths.insert(entry.path());
  }
  std::vector<GraphCase> cases;
  for (const std::filesystem::path& path : paths) read_file(path, cases);
  return cases;
}

}  // namespace graphmill
