// The functions that libFuzzer calls, and the plain mutations.
#include <algorithm>
#include <cstdio>
#include <fstream>

#include "base/error.h"
#include "fuzz/target.h"

// NOLINTBEGIN(readability-identifier-naming)
extern "C" size_t LLVMFuzzerMutate(char* data, size_t size, size_t max_size);

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  graphmill::fuzz::allow_refusal([&] { graphmill::fuzz::read({data, size}); });
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(char* data, size_t size, size_t max_size, unsigned seed) {
  graphmill::fuzz::Random random(seed);
  const std::string mutant = graphmill::fuzz::mutate({data, size}, random);
  return mutant.copy(data, max_size);
}
// NOLINTEND(readability-identifier-naming)

namespace graphmill::fuzz {

void allow_refusal(absl::FunctionRef<void()> action) {
  try {
    action();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::internal) return;
    std::fprintf(stderr, "finding: %s\n", error.what());
    std::abort();
  }
}

void put_file(const std::string& path, std::string_view bytes) {
  // Some file systems flush a file that is written over.
  std::remove(path.c_str());
  std::ofstream(path, std::ios::binary) << bytes;
}

std::int64_t odd_integer(std::int64_t old, Random& random) {
  constexpr int edges[] = {7, 8, 16, 24, 31, 32, 48, 62, 63};
  const auto offset = static_cast<std::uint64_t>(random() % 3) - 1;
  if (one_in(2, random)) return static_cast<std::int64_t>(random() % 14) - 3;
  if (one_in(2, random)) return static_cast<std::int64_t>(old + offset);
  const std::uint64_t edge = (std::uint64_t{1} << pick(edges, random)) + offset;
  return static_cast<std::int64_t>(one_in(4, random) ? -edge : edge);
}

std::string mutate_bytes(std::string bytes, size_t max_growth) {
  const size_t size = bytes.size();
  bytes.resize(std::max<size_t>(size + max_growth, 1));
  bytes.resize(LLVMFuzzerMutate(bytes.data(), size, bytes.size()));
  return bytes;
}

void Pool::add(std::string_view value, Random& random) {
  constexpr size_t max_values = 512;
  constexpr size_t max_bytes = 1024;
  if (value.size() > max_bytes || std::ranges::find(values_, value) != values_.end()) return;
  (values_.size() < max_values ? values_.emplace_back() : pick(values_, random)) = value;
}

}  // namespace graphmill::fuzz
