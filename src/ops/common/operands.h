// Lets one plain kernel serve every element type: rare types are converted to and from a few wide ones.
#pragma once

#include "ops/elementwise/elementwise.h"

namespace graphmill {

template <typename T>
constexpr ElementType wide_type = computed_type<T>();

// What sums of T are kept in. Integers wrap.
template <typename T>
using Sum = std::conditional_t<std::is_floating_point_v<T>, double, std::uint64_t>;

// An input as T, copied only if it has another type. `data` is null for an input that is left out.
template <typename T>
class WideInput {
 public:
  WideInput(const KernelContext& context, int index) {
    if (!context.has_input(index)) return;
    const TensorView& input = context.input(index);
    if (input.type != wide_type<T>) copy_ = Tensor{input, nullptr}.converted(wide_type<T>);
    data_ = input.type == wide_type<T> ? input.as<T>() : copy_.as<T>();
  }

  const T* data() const { return data_; }
  T operator[](int64_t index) const { return data_[index]; }
  T at_or(int64_t index, T absent) const { return data_ != nullptr ? data_[index] : absent; }

 private:
  Tensor copy_;
  const T* data_ = nullptr;
};

// An output as T. If it has another type, the elements reach it when this goes out of scope.
template <typename T>
class WideOutput {
 public:
  explicit WideOutput(const TensorView& output) : output_(output), count_(output.size()) {
    if (output.type != wide_type<T>) copy_ = Tensor::uninitialised(wide_type<T>, output.shape);
    data_ = output.type == wide_type<T> ? output.as<T>() : copy_.as<T>();
  }
  WideOutput(const WideOutput&) = delete;
  WideOutput& operator=(const WideOutput&) = delete;
  ~WideOutput() {
    if (output_.type != wide_type<T>)
      convert_elements(wide_type<T>, data_, output_.type, output_.data, count_);
  }

  int64_t size() const { return count_; }
  void set(int64_t index, auto value) const { data_[index] = static_cast<T>(value); }

 private:
  const TensorView& output_;
  int64_t count_;
  Tensor copy_;
  T* data_;
};

// A kernel is a struct with `template <typename T> static void run(KernelContext&)`. These pick T by input 0.
template <typename Kernel>
void run_on_floats(KernelContext& context) {
  if (context.input(0).type == ElementType::float32) return Kernel::template run<float>(context);
  Kernel::template run<double>(context);
}

template <typename Kernel>
void run_on_numbers(KernelContext& context) {
  with_wide_type(context.input(0).type, [&]<typename T>(T) { Kernel::template run<T>(context); });
}

}  // namespace graphmill
