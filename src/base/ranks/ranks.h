// The processes of an MPI job. One that no launcher has started is the only rank, and needs no MPI.
#pragma once

#include <mutex>

#include "base/ranks/transport.h"
#include "base/tensor.h"

namespace graphmill {

// One thread's turn at the job. The first loads the plug-in and joins the job, or says what is missing.
// Every rank must make the same calls in the same order.
class Ranks {
 public:
  Ranks();

  int rank() const { return transport_.rank(); }
  int size() const { return transport_.size(); }
  Transport* operator->() const { return &transport_; }

  // Each rank's numbers, one rank after another. All give as many.
  std::vector<int64_t> gather_numbers(std::span<const int64_t> own) const;
  // Fails on all ranks unless they all name the same op, element type and shape.
  void require_same(std::string_view op, ElementType type, std::span<const int64_t> shape) const;
  // The ranks' rows, one rank after another. A scalar is one row.
  Tensor gather_rows(const TensorView& own) const;

 private:
  Transport& transport_;
  std::unique_lock<std::mutex> turn_;
};

}  // namespace graphmill
