// What the MPI plug-in gives the rest of Graphmill. The plug-in's file name holds the release, so this
// interface is free to change.
#pragma once

#include <cstdint>
#include <span>

#include "base/element_type.h"

namespace graphmill {

enum class Fold : std::uint8_t { sum, product, min, max };

// Every rank makes the same calls in the same order, one at a time. A failure ends the whole job.
// Numbers are float32, float64 or int64.
class Transport {
 public:
  virtual ~Transport() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  // Starts to fold the ranks' numbers in place. They are ready after `wait`.
  virtual void start_fold(void* numbers, int64_t count, ElementType type, Fold fold) = 0;
  // For all folds that were started.
  virtual void wait() = 0;
  // Each rank has `count` numbers for every rank, and gets the fold of those that are meant for it.
  virtual void fold_and_scatter(const void* numbers, void* own, int count, ElementType type, Fold fold) = 0;
  // Joins the ranks' bytes in their order. `sizes` has one for each rank, and their sum fits an int.
  virtual void gather(const void* own, void* all, std::span<const int> sizes) = 0;
  virtual void broadcast(void* bytes, int64_t count, int root) = 0;
};

// The plug-in's only symbol. It joins the job, and gives null if the MPI library cannot serve.
using OpenTransport = Transport* (*)();
constexpr const char* open_transport_symbol = "graphmill_open_transport";

}  // namespace graphmill
