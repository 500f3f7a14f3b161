// The bytes of a saved position. One function describes a cursor's fields for both saving and restoring.
#pragma once

#include "ops/data/iterator.h"

namespace graphmill::data {

class Archive {
 public:
  // The first version is only ever restored. Saving in it leaves the elements out, and gives an outline to
  // compare positions by.
  enum class Version : std::uint8_t { first, current };

  // For saving.
  explicit Archive(Version version = Version::current) : version_(version) {}
  // For restoring. The bytes must outlive this. Anything that does not fit is an error.
  explicit Archive(std::string_view bytes, Version version = Version::current)
      : version_(version), is_restoring_(true), unread_(bytes) {}

  bool is_restoring() const { return is_restoring_; }
  bool is_version_1() const { return version_ == Version::first; }
  const std::string& saved() const { return saved_; }
  std::string take_saved() { return std::move(saved_); }
  void require(bool fits) const;
  void require_end() const { require(unread_.empty()); }

  void number(int64_t& value);
  void number(std::uint64_t& value);
  // From 0 to `maximum`.
  void count(int64_t& value, int64_t maximum = int64_t{1} << 62);
  // These return the value that was saved.
  bool holds(bool condition);
  size_t length(size_t items);
  void text(std::string& value);
  // Something that must be the same when restoring.
  void expect(const std::string& value);
  // The same, but it only says whether it is.
  bool agrees(std::uint64_t value);

  // A position must not get an element of the data, or anything computed from one.
  void element(Element& value);
  template <typename Elements>
  void elements(Elements& values) {
    values.resize(length(values.size()));
    for (Element& value : values) element(value);
  }
  // A tensor whose views version 1 saved as offsets.
  void note_known(const Tensor& tensor);

  // About how many steps of the pipeline it takes to restore what has been saved.
  int64_t replay_steps = 0;
  // In an outline: the whole passes of the outermost repeat, if nothing ever ends it.
  std::optional<int64_t> endless_passes;

 private:
  void bytes(void* data, size_t count);
  void tensor(Tensor& value);
  bool known_view(Tensor& value);
  void window(Tensor& value);

  Version version_;
  bool is_restoring_ = false;
  std::string saved_;
  std::string_view unread_;
  std::vector<Tensor> known_;
  int window_depth_ = 0;
};

}  // namespace graphmill::data
