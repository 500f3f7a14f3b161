// TensorFlow's checkpoints: PREFIX.index, and the shards PREFIX.data-00000-of-00002 and so on.
#pragma once

#include <map>
#include <optional>
#include <set>

#include "base/files/input_file.h"
#include "base/tensor.h"
#include "io/checksum.h"

namespace graphmill {

// A box within a tensor.
struct TensorSlice {
  static constexpr int64_t whole_axis = -1;

  Shape starts;
  Shape lengths;
};

// From keys to serialised entries.
using CheckpointIndex = std::map<std::string, std::string>;

// The key under which a part of a tensor is stored.
std::string key_of_slice(std::string_view name, const TensorSlice& slice);
std::string shard_path(const std::string& prefix, int number, int count);
// The checksum of strings covers their lengths as plain integers, of 32 bits where that is enough.
void add_string_length(Checksum& checksum, std::uint64_t length);

class Checkpoint {
 public:
  struct Entry {
    // By TensorFlow's numbers.
    int64_t data_type = 0;
    Shape shape;
    std::uint32_t checksum = 0;
  };

  // Also true for one in the old single-file format, which the constructor refuses with advice.
  static bool exists(const std::string& prefix);

  // Reads the index only, but is not disturbed by a save to the prefix. With `is_mapped`, tensors are used
  // where they lie in the shards.
  explicit Checkpoint(std::string prefix, bool is_mapped = false);

  // Turns to the checkpoint that is at the prefix now, if that is another, and says whether it was. Files of
  // the prefix that were read before a `false` belong to this one.
  bool follow_replacement();

  std::optional<Entry> find(const std::string& key) const;
  // `type` is what the entry's data type stands for. The slice need not be one that was saved. Verifies the
  // checksums.
  Tensor read(const std::string& key, ElementType type, const std::optional<TensorSlice>& slice);

  // For copying a checkpoint without decoding it.
  const std::string& prefix() const { return prefix_; }
  int shard_count() const { return shard_count_; }
  const CheckpointIndex& index() const { return index_; }
  // Empty for a tensor that is stored whole.
  std::vector<TensorSlice> saved_slices(const std::string& key) const;
  MappedFile stored_bytes(const std::string& key);
  // Copies what `read` has not given, so that `stored_bytes` has it whatever becomes of the files.
  void keep_unread();

 private:
  struct Shard {
    std::shared_ptr<const InputFile> file;
    MappedFile mapping;
  };

  void open_shards();
  Tensor read_stored(const std::string& key, ElementType type, const Shape& shape);
  const Shard& shard(int number);

  std::string prefix_;
  std::optional<std::string> index_bytes_;
  CheckpointIndex index_;
  int shard_count_ = 0;
  bool is_mapped_;
  std::map<int, Shard> shards_;
  std::set<std::string> read_keys_;
  std::map<std::string, MappedFile> kept_;
};

}  // namespace graphmill
