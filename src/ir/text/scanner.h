// Reads the pieces of one line of the text form. Each reader skips blanks first, and fails on anything else.
#pragma once

#include "ir/tensor_type.h"

namespace graphmill {

class Scanner {
 public:
  explicit Scanner(std::string_view line) : rest_(line) {}

  // At the line's end or at a comment.
  bool at_end();
  bool next_is(char character);
  bool accept(char character);
  void expect(char character);
  [[noreturn]] void fail_expecting(std::string_view what);

  // Calls `read_item` for each item of a list with commas, up to and including `closer`.
  template <typename Reader>
  void list_until(char closer, const Reader& read_item) {
    if (accept(closer)) return;
    do {
      read_item();
    } while (accept(','));
    expect(closer);
  }

  std::string_view word();
  std::string string();
  // A word or a string.
  std::string name();
  bool boolean();
  int64_t integer();
  float real();
  Dim dim(int depth = 0);
  Dims dims();
  Shape integers();
  ElementType element_type();
  TensorType tensor_type();
  Tensor tensor();

 private:
  template <typename Number>
  Number number(std::string_view what);
  Dim factor(int depth);
  void append_element(ElementType type, std::string& bytes);

  std::string_view rest_;
};

}  // namespace graphmill
