// Mutates text graphs and NumPy's headers.
#include <cctype>
#include <cstdlib>
#include <map>

#include "fuzz/target.h"

namespace graphmill::fuzz {
namespace {

bool is_in_word(unsigned char character) {
  return std::isalnum(character) != 0 || std::string_view("_%@.-").find(character) != std::string_view::npos;
}

std::vector<std::string_view> words_of(std::string_view text) {
  std::vector<std::string_view> words;
  for (size_t start = 0, end = 0; start < text.size(); start = ++end) {
    while (end < text.size() && is_in_word(text[end])) ++end;
    if (end > start) words.push_back(text.substr(start, end - start));
  }
  return words;
}

// Up to three characters around a word tell its role well enough: an op, a type, an attribute.
std::string role_of(std::string_view word, std::string_view text) {
  const size_t start = word.data() - text.data();
  std::string role(text.substr(start + word.size(), 1));
  for (const char character : text.substr(start - std::min<size_t>(start, 2), std::min<size_t>(start, 2)))
    role += is_in_word(character) ? 'w' : character;
  return role;
}

std::string replacement_for(std::string_view word, std::string_view text,
                            const std::vector<std::string_view>& words, Random& random) {
  static std::map<std::string, Pool> seen;
  if (std::isdigit(static_cast<unsigned char>(word[0])) != 0 || word[0] == '-') {
    const std::string old(word);
    const std::string number = std::to_string(odd_integer(std::strtoll(old.c_str(), nullptr, 10), random));
    const std::string others[] = {"n", "nan", "", old + ", " + number};
    return one_in(4, random) ? pick(others, random) : number;
  }
  const bool is_name = word[0] == '%' || word[0] == '@';
  if (is_name || one_in(4, random)) {
    std::vector<std::string_view> alike;
    for (const std::string_view other : words) {
      if (is_name ? other[0] == word[0] : role_of(other, text) == role_of(word, text)) alike.push_back(other);
    }
    const std::string other(pick(alike, random));
    return is_name && one_in(6, random) ? std::string(word) + ", " + other : other;
  }
  Pool& pool = seen[role_of(word, text)];
  pool.add(word, random);
  return pool.any(random);
}

std::string mutate_line(std::string text, Random& random) {
  static Pool seen;
  const size_t start = text.rfind('\n', random() % text.size()) + 1;
  const size_t length = std::min(text.find('\n', start), text.size() - 1) + 1 - start;
  seen.add(text.substr(start, length), random);
  return text.replace(start, one_in(2, random) ? length : 0, one_in(3, random) ? "" : seen.any(random));
}

}  // namespace

std::string mutate_text(const std::string& text, Random& random) {
  const std::vector<std::string_view> words = words_of(text);
  if (words.empty() || one_in(12, random)) return mutate_bytes(text);
  if (one_in(10, random)) return mutate_line(text, random);
  const std::string_view word = pick(words, random);
  return std::string(text).replace(word.data() - text.data(), word.size(),
                                   replacement_for(word, text, words, random));
}

}  // namespace graphmill::fuzz
