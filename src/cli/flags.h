// How a verb declares its flags, and the parsers that their values share.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace graphmill {

// The command line itself is wrong, whatever the files hold.
struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

enum class FlagUse : std::uint8_t { optional, repeatable, required };

class Flags {
 public:
  using TakeValue = std::function<void(const std::string& value)>;

  virtual ~Flags() = default;

  // The heading in the help for the flags that follow.
  virtual void begin_group(const char* heading) = 0;
  // Takes exactly one word, as it was typed. What `take` throws is reported under the flag's name.
  virtual void add_value(const char* flag, const char* value_name, const std::string& help, TakeValue take,
                         FlagUse use) = 0;
  virtual void add_switch(const char* flag, const char* help, bool& setting) = 0;

  void add(const char* flag, const char* value_name, const std::string& help, TakeValue take) {
    add_value(flag, value_name, help, std::move(take), FlagUse::optional);
  }
  void add_repeatable(const char* flag, const char* value_name, const std::string& help, TakeValue take) {
    add_value(flag, value_name, help, std::move(take), FlagUse::repeatable);
  }
  void add_path(const char* flag, const char* value_name, const std::string& help, std::string& setting,
                FlagUse use = FlagUse::optional);
};

[[noreturn]] void reject(std::string_view expected, std::string_view found);
// An empty text has no parts.
std::vector<std::string> split(const std::string& text, char separator);
int parse_count(const std::string& text, int highest, int lowest = 1);
std::string file_name(const std::string& text);

}  // namespace graphmill
