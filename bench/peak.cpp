// Measures what the machine can do at best: `bench_peak THREADS` prints the float32 operations in a second,
// and then the bytes that it reads from memory in a second. With AMX, six products of bfloat16 count as one.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <functional>
#include <string>
#include <thread>

#include "base/tensor.h"
#include "engines/vector/amx.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "peak.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace graphmill::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;

// Returns the number of operations. The chains are enough to hide the latency of four units.
double multiply_and_add(float* numbers) {
  constexpr int chains = HWY_ARCH_ARM_A64 ? 24 : 12;
  constexpr int trips = 2'000'000;
  const Floats d;
  const size_t lanes = hn::Lanes(d);
  hn::Vec<Floats> sums[chains];
  for (int chain = 0; chain < chains; ++chain) sums[chain] = hn::LoadU(d, numbers + (chain * lanes));
  const auto factor = hn::Set(d, 0.5F);
  for (int trip = 0; trip < trips; ++trip) {
#pragma GCC unroll 32
    for (auto& sum : sums) sum = hn::MulAdd(sum, factor, factor);
  }
  for (int chain = 0; chain < chains; ++chain) hn::StoreU(sums[chain], d, numbers + (chain * lanes));
  return 2.0 * trips * chains * static_cast<double>(lanes);
}

// Returns the number of bytes. One stream alone would not keep enough loads in flight.
template <int Streams>
double read_in_streams(float* numbers, size_t count) {
  const Floats d;
  const size_t length = count / Streams;
  hn::Vec<Floats> sums[Streams];
  for (auto& sum : sums) sum = hn::Zero(d);
  for (size_t index = 0; index < length; index += hn::Lanes(d)) {
#pragma GCC unroll 32
    for (int stream = 0; stream < Streams; ++stream)
      sums[stream] = hn::Add(sums[stream], hn::LoadU(d, numbers + (stream * length) + index));
  }
  for (int stream = 0; stream < Streams; ++stream) hn::StoreU(sums[stream], d, numbers + (stream * length));
  return static_cast<double>(count * sizeof(float));
}

double read_streams(float* numbers, size_t count, bool has_many) {
  return has_many ? read_in_streams<8>(numbers, count) : read_in_streams<4>(numbers, count);
}

}  // namespace
}  // namespace graphmill::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphmill {
namespace {

HWY_EXPORT(multiply_and_add);
HWY_EXPORT(read_streams);

// Far more than a cache holds, and no power of two, so that the streams do not share cache sets.
constexpr size_t floats_per_thread = (size_t{1} << 27) + (size_t{1} << 10);

// Returns the number of float32 operations that the work stands for.
double multiply_tiles([[maybe_unused]] int thread) {
  constexpr int trips = 100'000;
#ifdef __x86_64__
  namespace amx = vector::amx;
  const amx::BlockOfTiles tiles(amx::max_rows);
  for (int trip = 0; trip < trips; ++trip) {
    amx::add_bfloat_product<0, 0>();
    amx::add_bfloat_product<0, 1>();
    amx::add_bfloat_product<1, 0>();
    amx::add_bfloat_product<1, 1>();
  }
#endif
  return 2.0 * trips * 32 * 32 * 32 / 6;
}

// `work` gets its thread's number, and returns the amount that it did.
double best_rate(int threads, int trials, const std::function<double(int)>& work) {
  double best = 0;
  for (int trial = 0; trial < trials; ++trial) {
    const auto start = std::chrono::steady_clock::now();
    std::vector<std::jthread> others;
    for (int thread = 1; thread < threads; ++thread) others.emplace_back(work, thread);
    const double amount = work(0) * threads;
    others.clear();
    best = std::max(best,
                    amount / std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return best;
}

void print_peaks(int threads) {
  const size_t count = threads * floats_per_thread;
  const std::shared_ptr<void> memory = allocate_bytes(count * sizeof(float));
  std::fill_n(static_cast<float*>(memory.get()), count, 0.0F);
  const auto share = [&](int thread) {
    return static_cast<float*>(memory.get()) + (thread * floats_per_thread);
  };
  double bytes = 0;
  for (const bool has_many : {false, true}) {
    const auto read = [&](int thread) {
      return HWY_DYNAMIC_DISPATCH(read_streams)(share(thread), floats_per_thread, has_many);
    };
    bytes = std::max(bytes, best_rate(threads, 20, read));
  }
  const double flops = best_rate(
      threads, 200, [&](int thread) { return HWY_DYNAMIC_DISPATCH(multiply_and_add)(share(thread)); });
  std::printf("%g %g\n", vector::has_amx() ? std::max(flops, best_rate(threads, 200, multiply_tiles)) : flops,
              bytes);
}

}  // namespace
}  // namespace graphmill

int main(int count, char** arguments) {
  if (count != 2) {
    std::fputs("usage: bench_peak THREADS\n", stderr);
    return 2;
  }
  graphmill::print_peaks(std::stoi(arguments[1]));
  return 0;
}
#endif
