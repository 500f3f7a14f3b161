#include "cli/flags.h"

#include <absl/strings/str_split.h>
#include <fmt/core.h>

#include <charconv>

namespace graphmill {

void Flags::add_path(const char* flag, const char* value_name, const std::string& help, std::string& setting,
                     FlagUse use) {
  add_value(
      flag, value_name, help, [&setting](const std::string& value) { setting = file_name(value); }, use);
}

void reject(std::string_view expected, std::string_view found) {
  throw UsageError(fmt::format("expected {}, found '{}'", expected, found));
}

std::vector<std::string> split(const std::string& text, char separator) {
  if (text.empty()) return {};
  return absl::StrSplit(text, separator);
}

int parse_count(const std::string& text, int highest, int lowest) {
  int count = 0;
  const char* last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data(), last, count);
  if (error != std::errc() || end != last || count < lowest || count > highest)
    reject(fmt::format("a whole number from {} to {}", lowest, highest), text);
  return count;
}

std::string file_name(const std::string& text) {
  if (text.empty()) reject("a file name", text);
  return text;
}

}  // namespace graphmill
