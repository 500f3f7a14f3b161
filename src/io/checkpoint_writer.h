// Writes TensorFlow's checkpoints, and beside them PREFIX.progress with what else resuming needs.
#pragma once

#include "io/checkpoint.h"

namespace graphmill {

// Keeps copies of the tensors, which may therefore change before the files are written.
class CheckpointWriter {
 public:
  // Makes the prefix's folder, and fails if files cannot be written there.
  static void prepare(const std::string& prefix);

  // `data_type` is by TensorFlow's numbers.
  void add(const std::string& key, int64_t data_type, const TensorView& value);
  void add_part(const std::string& key, int64_t data_type, const Shape& whole_shape, const TensorSlice& slice,
                const TensorView& value);
  // Copies the tensors whose keys have not been added.
  void add_rest_of(Checkpoint& other);

  // Whenever this stops, the files at the prefix are the earlier checkpoint or this one, with its progress.
  // It also names the prefix in the folder's `checkpoint` file, where TensorFlow looks for the latest.
  void write(const std::string& prefix, NamedTensors progress) const;

 private:
  void insert(const std::string& key, std::string entry);
  void copy_stored(Checkpoint& other, const std::string& key);

  CheckpointIndex index_;
  std::string data_;
};

// What was given to CheckpointWriter::write. Unset if there is nothing, or if another program has replaced
// the checkpoint since.
std::optional<NamedTensors> read_progress(const Checkpoint& checkpoint);

}  // namespace graphmill
