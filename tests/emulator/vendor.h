// A GPU on the host, for tests: the third vendor behind engine/gpu/vendor.h.
//
// It runs the real kernels and launch code, and is stricter than hardware. Work waits in its stream
// until something needs it. Lanes and blocks run in an order that changes with each launch. The
// host cannot touch device memory, a kernel cannot be given any other, and all new memory is full
// of NaN. A fault ends the process with a message. It says nothing about speed.
//
// NEARHOP_EMULATED_WARP sets the lanes of a warp: 32, the default, or 64.
#pragma once

#include <nearhop/engine/device.h>
#include <nearhop/engine/half.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <utility>
#include <vector>

#include "emulator/lanes.h"
#include "emulator/runtime.h"

// NOLINTBEGIN(*reserved-identifier, *identifier-naming): the names are CUDA's
#define NEARHOP_API(name) ::emulator::name
#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)

using emulator::blockIdx;
using emulator::threadIdx;

inline void __syncthreads() { emulator::meet_block(); }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }

// For integers only, so that a float atomic does not compile.
template <std::integral T>
T atomicAdd(T* at, T value) {
  return std::exchange(*at, *at + value);
}
template <std::integral T>
T atomicOr(T* at, T value) {
  return std::exchange(*at, *at | value);
}
template <std::integral T>
T atomicMax(T* at, T value) {
  return std::exchange(*at, std::max(*at, value));
}
template <std::integral T>
T atomicCAS(T* at, T expected, T value) {
  return std::exchange(*at, *at == expected ? value : *at);
}
// NOLINTEND(*reserved-identifier, *identifier-naming)

namespace nearhop::gpu::vendor {

inline constexpr DeviceType kDeviceType = DeviceType::kCuda;
inline constexpr bool kPoolSplitsBlocks = false;
inline constexpr bool kHasLaunchGraphs = true;

using Properties = emulator::DeviceProp;
using LaneMask = std::uint64_t;

inline std::size_t most_shared_bytes(const Properties& /*of*/) { return emulator::kSharedBytes; }

template <class Range, class Body>
emulator::Error_t launch(void (*kernel)(Range, Body), unsigned blocks, unsigned threads,
                         int shared_bytes, emulator::Stream_t stream, Range range, Body body) {
  static_assert(std::is_trivially_copyable_v<Body> && sizeof(Body) <= 4000);
  std::vector<std::uintptr_t> words(sizeof(Body) / sizeof(std::uintptr_t));  // NOLINT(*sizeof*)
#if __has_builtin(__builtin_clear_padding)
  __builtin_clear_padding(&body);
  std::copy_n(reinterpret_cast<const std::byte*>(&body), words.size() * sizeof(std::uintptr_t),
              reinterpret_cast<std::byte*>(words.data()));
#endif
  return emulator::launch({blocks, threads, shared_bytes}, std::move(words), stream,
                          [=] { kernel(range, body); });
}

using emulator::ballot;
using emulator::shared_memory;
using emulator::shuffle;
using emulator::sync_lanes;
using emulator::warp_size;

inline std::uint32_t shuffle_xor(LaneMask lanes, std::uint32_t word, int bits) {
  return shuffle(lanes, word, (static_cast<int>(threadIdx.x) % warp_size()) ^ bits);
}

inline float widen_float16(std::uint16_t bits) { return std::bit_cast<Float16>(bits); }
inline std::uint16_t to_float16(float value) { return Float16(value).bits; }
inline std::uint16_t to_bfloat16(float value) { return BFloat16(value).bits; }

inline std::uint32_t with_low_byte(std::uint32_t word, std::uint32_t bytes, int which) {
  return word | (bytes >> (8U * which) & 0xFFU);
}

inline emulator::Error_t exclusive_sum(void* scratch, std::size_t& bytes, std::int64_t* values,
                                       std::int64_t count, emulator::Stream_t stream) {
  bytes = 1;
  if (scratch == nullptr) return emulator::Success;
  return emulator::enqueue(stream, emulator::addresses(scratch, values), [=] {
    std::exclusive_scan(values, values + count, values, std::int64_t{0});
  });
}

template <class Key, class Value>
emulator::Error_t sort_pairs(void* scratch, std::size_t& bytes, std::pair<Key*, Key*>& keys,
                             std::pair<Value*, Value*>& values, std::int64_t count, int bits,
                             emulator::Stream_t stream) {
  bytes = 1;
  if (scratch == nullptr) return emulator::Success;
  keys = {keys.second, keys.first};
  values = {values.second, values.first};
  const auto sort = [=] {
    const Key mask = std::numeric_limits<Key>::max() >> (8 * sizeof(Key) - bits);
    std::vector<std::pair<Key, std::int64_t>> order(count);
    for (std::int64_t i = 0; i < count; ++i) order[i] = {keys.second[i] & mask, i};
    std::ranges::sort(order);
    for (std::int64_t i = 0; i < count; ++i) {
      keys.first[i] = keys.second[order[i].second];
      values.first[i] = values.second[order[i].second];
    }
  };
  return emulator::enqueue(
      stream, emulator::addresses(scratch, keys.first, keys.second, values.first, values.second),
      sort);
}

}  // namespace nearhop::gpu::vendor
