// Cuts the arrays of `--data` into batches.
#pragma once

#include "cli/verb.h"

namespace graphmill {

class Batches {
 public:
  // Reads the file. Errors name it.
  explicit Batches(const TrainingFlags& flags);

  const NamedTensors& arrays() const { return arrays_; }
  int64_t rows() const { return rows_; }
  // Tells these arrays in this order from others.
  int64_t fingerprint() const { return fingerprint_; }
  // Whether a checkpoint's fingerprint is of these. Release 0.1 kept only the lower half.
  bool has_fingerprint(int64_t saved) const;
  // Unset for data without end. Up to `together` batches of one epoch count as one.
  std::optional<int64_t> batches_left(int64_t together = 1) const;

  // An epoch's last batch may be smaller. Nothing after the last epoch.
  std::optional<NamedTensors> next();
  // Passes over the next batch, which must exist, and gives its rows.
  int64_t skip();

  // The rows given out so far, over all epochs.
  int64_t position = 0;

 private:
  int64_t compute_fingerprint() const;
  const std::vector<int64_t>& order_in(int64_t epoch);

  NamedTensors arrays_;
  int64_t rows_ = 0;
  int64_t batch_;
  std::optional<int64_t> epochs_;
  std::optional<int64_t> seed_;
  int64_t fingerprint_ = 0;
  std::vector<int64_t> order_;
  int64_t ordered_epoch_ = -1;
};

}  // namespace graphmill
