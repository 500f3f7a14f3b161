// What each fuzz target defines, and what they share. A target runs in a scratch folder.
#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>
#include <random>
#include <string>
#include <string_view>
#include <vector>

namespace graphmill::fuzz {

using Random = std::minstd_rand;

// Defined by each target. `read` may throw an Error that is not internal; all else is a finding.
void read(std::string_view input);
std::string mutate(const std::string& input, Random& random);

// For going on after a refusal.
void allow_refusal(absl::FunctionRef<void()> action);
// Without waiting for the disk.
void put_file(const std::string& path, std::string_view bytes);

inline bool one_in(size_t count, Random& random) {
  return random() % count == 0;
}

template <typename Items>
auto& pick(Items& items, Random& random) {
  return items[random() % std::size(items)];
}

// Small, or at the edge of some integer type, or near `old`.
std::int64_t odd_integer(std::int64_t old, Random& random);
// libFuzzer's own mutations.
std::string mutate_bytes(std::string bytes, size_t max_growth = 16);
// Changes a field of a Protobuf message, at any depth. It needs no schema.
std::string mutate_message(const std::string& bytes, Random& random);
// Changes a word, a number or a line.
std::string mutate_text(const std::string& text, Random& random);

// Values that earlier inputs had in some place. They teach a mutator the names of ops and attributes.
class Pool {
 public:
  void add(std::string_view value, Random& random);
  // Empty while the pool is.
  std::string any(Random& random) const { return values_.empty() ? "" : pick(values_, random); }

 private:
  std::vector<std::string> values_;
};

}  // namespace graphmill::fuzz
