// What the offers of kernels without packed inputs have in common.
#pragma once

#include "engines/vector/offers.h"

namespace graphmill::vector {

inline bool is_float32(const Value& value) {
  return value.type().element == ElementType::float32;
}

using KernelFunction = void (*)(KernelContext& context);

// A kernel that keeps nothing, and needs no scratch.
class FunctionKernel final : public Kernel {
 public:
  explicit FunctionKernel(KernelFunction function) : function_(function) {}

  void run(KernelContext& context) const override { function_(context); }

 private:
  KernelFunction function_;
};

// An offer to build a KernelType from copies of the arguments.
template <typename KernelType, typename... Arguments>
Offer simple_offer(std::string_view family, InputSet in_place_inputs, Arguments... arguments) {
  return {.family = family,
          .cost = vector_cost,
          .in_place_inputs = in_place_inputs,
          .build = [... arguments = std::move(arguments)](Packer& /*packer*/) {
            return std::make_unique<const KernelType>(arguments...);
          }};
}

}  // namespace graphmill::vector
