// Compares a kernel of the vector engine with its twin, the op's plain kernel, on seeded random inputs.
#pragma once

#include <gtest/gtest.h>

#include <random>

#include "engines/engine.h"

namespace graphmill {

// One input of the node under test. A bare tensor is fed at run time.
struct TwinInput {
  // An optional input that is left out.
  TwinInput() = default;
  TwinInput(Tensor fed) : tensor(std::move(fed)) {}  // NOLINT(google-explicit-constructor)

  std::optional<Tensor> tensor;
  bool is_constant = false;
};

TwinInput as_constant(Tensor tensor);

// An element may be off by absolute + relative * |expected|. NaN and infinities must match.
struct Tolerance {
  double relative = 0;
  double absolute = 0;
  bool heeds_sign_of_zero = false;

  bool accepts(double found, double expected) const;
};

constexpr Tolerance exact;
constexpr Tolerance same_signs = {.heeds_sign_of_zero = true};

// Requires an offer of `family` for the node. Runs each such kernel on each instruction set, with one worker
// and with three, and in place where it allows that. All runs of one instruction set must give the same bits,
// agree with the plain kernel, and write nothing but their outputs and scratch.
testing::AssertionResult matches_twin(std::string_view family, const Op& op,
                                      const std::vector<TwinInput>& inputs, const Attributes& attributes = {},
                                      Tolerance tolerance = {1e-5, 1e-5});

bool is_offered(std::string_view family, const Op& op, const std::vector<TwinInput>& inputs,
                const Attributes& attributes = {});

class Random {
 public:
  explicit Random(unsigned seed) : generator_(seed) {}

  // Both ends are included.
  int64_t integer(int64_t lowest, int64_t highest);
  bool coin() { return integer(0, 1) == 1; }
  template <typename T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[integer(0, choices.size() - 1)];
  }

  // Sizes on both sides of the vector widths, with at most `max_elements` in all.
  Shape shape(int rank, int64_t max_elements = 3000);
  Tensor floats(const Shape& shape, float lowest = -1, float highest = 1);
  // Overwrites about one float in `rarity` with NaN, an infinity or a zero.
  Tensor with_special_values(const Tensor& floats, int64_t rarity);

 private:
  std::mt19937 generator_;
};

}  // namespace graphmill
