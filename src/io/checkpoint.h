// TensorFlow's checkpoints: PREFIX.index, and the shards PREFIX.data-00000-of-00002 and so on.
#pragma once

#include <map>
#include <optional>

#include "base/files.h"
#include "base/tensor.h"

namespace graphmill {

// A box within a tensor.
struct TensorSlice {
  static constexpr int64_t whole_axis = -1;

  Shape starts;
  Shape lengths;
};

class Checkpoint {
 public:
  struct Entry {
    // By TensorFlow's numbers.
    int64_t data_type = 0;
    Shape shape;
  };

  // Also true for one in the old single-file format, which the constructor refuses with advice.
  static bool exists(const std::string& prefix);

  // Reads the index only.
  explicit Checkpoint(std::string prefix);

  std::optional<Entry> find(const std::string& key) const;
  // `type` is what the entry's data type stands for. The slice need not be one that was saved. Verifies the
  // checksums. The result may point into the mapped file.
  Tensor read(const std::string& key, ElementType type, const std::optional<TensorSlice>& slice);

 private:
  Tensor read_stored(const std::string& key, ElementType type, const Shape& shape);
  const MappedFile& shard(int number);

  std::string prefix_;
  std::map<std::string, std::string> index_;
  int shard_count_ = 0;
  std::map<int, MappedFile> shards_;
};

}  // namespace graphmill
