// The bytes of a saved position. One function describes a cursor's fields for both saving and restoring.
#pragma once

#include "ops/data/iterator.h"
#include "ops/data/saved.h"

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
  // The piece must outlive this. Fails if it is lost.
  explicit Archive(const Piece& piece);

  bool is_restoring() const { return is_restoring_; }
  bool is_version_1() const { return version_ == Version::first; }
  const std::string& saved() const { return saved_; }
  Saved take_saved(bool is_inherited = false);
  void require(bool fits) const;
  bool is_at_end() const { return unread_.empty() && unread_parts_.empty(); }
  void require_end() const { require(is_at_end()); }

  void number(int64_t& value);
  void number(std::uint64_t& value);
  // From 0 to `maximum`.
  void count(int64_t& value, int64_t maximum = int64_t{1} << 62);
  // These return the value that was saved.
  bool holds(bool condition);
  size_t length(size_t items);
  void text(std::string& value);
  // Only refers to it. See transfer_whole.
  void part(Saved& value);
  // Something that must be the same when restoring.
  void expect(const std::string& value);
  // The same, but it only says whether it is.
  bool agrees(std::uint64_t value);

  // A position must not get an element of the data, or anything computed from one, unless it is inherited.
  void tensor(Tensor& value);
  void element(Element& value);
  template <typename Elements>
  void elements(Elements& values) {
    values.resize(length(values.size()));
    for (Element& value : values) element(value);
  }
  // Tensors whose views are saved as offsets.
  std::vector<Tensor> known;
  // If it is set, an outline has all that version 1 stored, and the components of elements come here.
  std::vector<Tensor>* components = nullptr;
  // Whether it is more than a plain outline.
  bool is_complete() const { return is_restoring_ || components != nullptr; }

  // About how many steps of the pipeline it takes to restore what has been saved.
  int64_t replay_steps = 0;
  // In an outline: the whole passes of the outermost repeat, if nothing ever ends it.
  std::optional<int64_t> endless_passes;

 private:
  void bytes(void* data, size_t count);
  bool known_view(Tensor& value);
  void window(Tensor& value);

  Version version_;
  bool is_restoring_ = false;
  std::string saved_;
  std::string_view unread_;
  std::vector<Saved> saved_parts_;
  std::span<const Saved> unread_parts_;
  int window_depth_ = 0;
};

}  // namespace graphmill::data
