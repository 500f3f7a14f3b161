// The loop of the plain elementwise kernels. It broadcasts and converts a chunk at a time on the stack, so an
// op is written for a few wide types only.
#pragma once

#include <utility>

#include "ir/kernel_context.h"

namespace graphmill {

constexpr int64_t elementwise_chunk = 256;

// Computes `count` results from as many dense elements of each operand. The result may be an operand.
using ChunkFunction = absl::FunctionRef<void(const void* const* operands, void* result, int64_t count)>;

// Input i reaches `compute` as operand_types[i], and results are converted to the output's type.
void map_chunks(KernelContext& context, std::span<const ElementType> operand_types, ElementType result_type,
                ChunkFunction compute);

template <typename T>
consteval ElementType computed_type() {
  if (std::is_same_v<T, bool>) return ElementType::boolean;
  if (std::is_same_v<T, int64_t>) return ElementType::int64;
  if (std::is_same_v<T, std::uint64_t>) return ElementType::uint64;
  if (std::is_same_v<T, float>) return ElementType::float32;
  if (std::is_same_v<T, double>) return ElementType::float64;
  throw "elements are not computed in this type";
}

// Applies a function of one element of each input, converted to the Operands.
template <typename... Operands, typename Function>
void map_elements(KernelContext& context, const Function& function) {
  using Result = std::invoke_result_t<Function, Operands...>;
  static constexpr ElementType operand_types[] = {computed_type<Operands>()...};
  [&]<size_t... operand>(std::index_sequence<operand...>) {
    map_chunks(context, operand_types, computed_type<Result>(),
               [&](const void* const* operands, void* result, int64_t count) {
                 for (int64_t index = 0; index < count; ++index) {
                   static_cast<Result*>(result)[index] =
                       function(static_cast<const Operands*>(operands[operand])[index]...);
                 }
               });
  }(std::index_sequence_for<Operands...>{});
}

// These call `body` with a zero of a type that holds every value of `type`.
template <typename Body>
void with_wide_integer(ElementType type, const Body& body) {
  if (type == ElementType::uint64) return body(std::uint64_t{});
  return body(int64_t{});
}

template <typename Body>
void with_wide_type(ElementType type, const Body& body) {
  if (type == ElementType::float64) return body(double{});
  if (is_float(type)) return body(float{});
  return with_wide_integer(type, body);
}

// The type in which sums and products of T are computed so that integers wrap.
template <typename T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;

}  // namespace graphmill
