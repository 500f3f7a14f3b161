// Writes TensorFlow's checkpoints, and beside them PREFIX.progress with what else resuming needs.
#pragma once

#include "base/files/path_lock.h"
#include "io/checkpoint.h"

namespace graphmill {

// The sole right to write at a prefix.
class CheckpointLock {
 public:
  // Makes the prefix's folder. Fails if another has the right, or if files cannot be written there.
  explicit CheckpointLock(std::string prefix);

  const std::string& prefix() const { return prefix_; }

 private:
  std::string prefix_;
  std::optional<PathLock> lock_;
};

// Tells checkpoints apart by their tensors, whose checksums are in the entries.
int64_t fingerprint_of(const CheckpointIndex& index);

// Keeps copies of the tensors, which may therefore change before the files are written.
class CheckpointWriter {
 public:
  // `data_type` is by TensorFlow's numbers.
  void add(const std::string& key, int64_t data_type, const TensorView& value);
  void add_part(const std::string& key, int64_t data_type, const Shape& whole_shape, const TensorSlice& slice,
                const TensorView& value);
  // Copies the tensors whose keys have not been added.
  void add_rest_of(Checkpoint& other);

  const CheckpointIndex& index() const { return index_; }

  // Whenever this stops, the files at the prefix are the earlier checkpoint or this one, with its progress.
  // It also names the prefix in the folder's `checkpoint` file, where TensorFlow looks for the latest.
  // Files have the permissions of those that they replace.
  void write(const CheckpointLock& lock, NamedTensors progress) const;

 private:
  void insert(const std::string& key, std::string entry);
  void copy_stored(Checkpoint& other, const std::string& key);

  CheckpointIndex index_;
  std::string data_;
};

// What was given to CheckpointWriter::write. Unset if there is nothing, or if another program has replaced
// the checkpoint since. It precedes the reading of tensors, since it follows a save that comes between.
std::optional<NamedTensors> read_progress(Checkpoint& checkpoint);

}  // namespace graphmill
