#include "cli/train/batches.h"

#include <algorithm>
#include <numeric>
#include <random>

#include "io/checkpoint.h"
#include "io/checksum.h"
#include "io/numpy.h"

namespace graphmill {

Batches::Batches(const TrainingFlags& flags)
    : arrays_(read_npz(flags.data_file)),
      batch_(flags.batch.value_or(TrainingFlags::default_batch)),
      epochs_(flags.epochs),
      seed_(flags.shuffle_seed) {
  if (!epochs_ && !flags.steps) epochs_ = 1;
  if (arrays_.empty()) fail(ErrorKind::bad_input, "{}: it holds no arrays", flags.data_file);
  for (const auto& [name, array] : arrays_) {
    if (array.rank() == 0 || array.shape[0] == 0) {
      fail(ErrorKind::bad_input, "{}: '{}' has no rows; feed what is the same in every step with -i",
           flags.data_file, name);
    }
    rows_ = arrays_.front().second.shape[0];
    if (array.shape[0] != rows_) {
      fail(ErrorKind::bad_input, "{}: '{}' has {} rows, but '{}' has {}", flags.data_file, name,
           array.shape[0], arrays_.front().first, rows_);
    }
  }
  fingerprint_ = compute_fingerprint();
}

// The lower half is of the bytes, and the upper half of how they are divided and named. That is never 0.
int64_t Batches::compute_fingerprint() const {
  Checksum bytes;
  Checksum layout;
  bytes.add(fmt::format("{} {}", rows_, seed_.value_or(-1)));
  for (const auto& [name, array] : arrays_) {
    layout.add(fmt::format("{} {} {}{}", name.size(), name, name_of(array.type), to_string(array.shape)));
    if (array.type != ElementType::string) {
      bytes.add({array.as<char>(), array.bytes()});
      continue;
    }
    for (int64_t index = 0; index < array.size(); ++index) {
      bytes.add(array.string_at(index));
      add_string_length(layout, array.string_at(index).size());
    }
  }
  return static_cast<int64_t>((std::uint64_t{std::max(layout.masked(), 1U)} << 32) | bytes.masked());
}

bool Batches::has_fingerprint(int64_t saved) const {
  return saved == fingerprint_ || saved == static_cast<std::uint32_t>(fingerprint_);
}

std::optional<int64_t> Batches::batches_left(int64_t together) const {
  if (!epochs_) return std::nullopt;
  const int64_t later_epochs = *epochs_ - (position / rows_) - 1;
  const auto batches_in = [&](int64_t rows) {
    return (rows + (together * batch_) - 1) / (together * batch_);
  };
  return later_epochs < 0 ? 0 : batches_in(rows_ - (position % rows_)) + (later_epochs * batches_in(rows_));
}

// It follows from the seed and the epoch alone, and unlike std::shuffle is the same with every library.
const std::vector<int64_t>& Batches::order_in(int64_t epoch) {
  if (epoch == std::exchange(ordered_epoch_, epoch)) return order_;
  order_.resize(rows_);
  std::iota(order_.begin(), order_.end(), 0);
  if (!seed_) return order_;
  std::seed_seq seeds{*seed_, epoch};
  std::mt19937_64 random(seeds);
  for (size_t count = order_.size(); count > 1; --count)
    std::swap(order_[count - 1], order_[random() % count]);
  return order_;
}

int64_t Batches::skip() {
  const int64_t rows = std::min(batch_, rows_ - (position % rows_));
  position += rows;
  return rows;
}

std::optional<NamedTensors> Batches::next() {
  if (batches_left() == 0) return std::nullopt;
  const int64_t first = position % rows_;
  const std::span order = order_in(position / rows_);
  const auto chosen = order.subspan(first, skip());
  NamedTensors batch;
  for (const auto& [name, array] : arrays_) {
    Shape shape = array.shape;
    shape[0] = std::ssize(chosen);
    char* target = batch.emplace_back(name, Tensor::uninitialised(array.type, shape)).second.as<char>();
    const size_t row_bytes = array.bytes() / rows_;
    for (const int64_t row : chosen)
      target = std::copy_n(array.as<char>() + (row * row_bytes), row_bytes, target);
  }
  return batch;
}

}  // namespace graphmill
