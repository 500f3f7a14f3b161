// The bytes of a saved position. One function describes a cursor's fields for both saving and restoring.
#pragma once

#include "ops/data/iterator.h"

namespace graphmill::data {

class Archive {
 public:
  // For saving.
  Archive() = default;
  // For restoring. The bytes must outlive this. Anything that does not fit is an error.
  explicit Archive(std::string_view bytes) : is_restoring_(true), unread_(bytes) {}

  bool is_restoring() const { return is_restoring_; }
  const std::string& saved() const { return saved_; }
  void require(bool fits) const;
  void require_end() const { require(unread_.empty()); }

  void number(int64_t& value);
  // From 0 to `most`.
  void count(int64_t& value, int64_t most = int64_t{1} << 62);
  // These return the value that was saved.
  bool holds(bool condition);
  size_t length(size_t items);
  void text(std::string& value);
  // Something that must be the same when restoring.
  void expect(const std::string& value);

  void element(Element& value);
  template <typename Elements>
  void elements(Elements& values) {
    values.resize(length(values.size()));
    for (Element& value : values) element(value);
  }
  // A tensor that will be at hand when restoring too. Views of it are saved as offsets.
  void note_known(const Tensor& tensor);

 private:
  void bytes(void* data, size_t count);
  void tensor(Tensor& value);
  bool known_view(Tensor& value);
  void window(Tensor& value);

  bool is_restoring_ = false;
  std::string saved_;
  std::string_view unread_;
  std::vector<Tensor> known_;
  std::map<const std::byte*, int64_t> known_by_address_;
  int window_depth_ = 0;
};

}  // namespace graphmill::data
