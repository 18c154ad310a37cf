// Internal: AMD's side of vendor.h. A wavefront's 32 or 64 lanes run in step, so masks go unused.
#pragma once

#include <hip/hip_runtime.h>
#include <nearhop/engine/device.h>
#include <nearhop/engine/half.h>

#include <cstddef>
#include <cstdint>

#define NEARHOP_API(name) hip##name

namespace nearhop::gpu::vendor {

inline constexpr DeviceType kDeviceType = DeviceType::kHip;
inline constexpr bool kPoolSplitsBlocks = false;
inline constexpr bool kHasLaunchGraphs = false;

using Properties = hipDeviceProp_t;
using LaneMask = std::uint64_t;

inline std::size_t most_shared_bytes(const Properties& of) { return of.sharedMemPerBlock; }

template <class... Args>
hipError_t launch(void (*kernel)(Args...), unsigned blocks, unsigned threads, int shared_bytes,
                  hipStream_t stream, Args... args) {
  void* pointers[] = {&args...};
  return hipLaunchKernel(reinterpret_cast<const void*>(kernel), blocks, threads, pointers,
                         shared_bytes, stream);
}

__device__ __forceinline__ std::byte* shared_memory() {
  extern __shared__ __attribute__((aligned(16))) std::byte memory[];
  return memory;
}

__device__ __forceinline__ int warp_size() { return warpSize; }

__device__ __forceinline__ std::uint32_t shuffle(LaneMask, std::uint32_t word, int lane) {
  return __shfl(word, lane);
}

__device__ __forceinline__ std::uint32_t shuffle_xor(LaneMask, std::uint32_t word, int bits) {
  return __shfl_xor(word, bits);
}

__device__ __forceinline__ LaneMask ballot(LaneMask, bool vote) { return __ballot(vote); }

// Only the compiler could reorder the lanes' loads and stores.
__device__ __forceinline__ void sync_lanes(LaneMask) {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

__device__ __forceinline__ float widen_float16(std::uint16_t bits) {
  return __builtin_bit_cast(_Float16, bits);
}

__device__ __forceinline__ std::uint16_t to_float16(float value) {
  return __builtin_bit_cast(std::uint16_t, static_cast<_Float16>(value));
}

__device__ __forceinline__ std::uint16_t to_bfloat16(float value) { return BFloat16(value).bits; }

__device__ __forceinline__ std::uint32_t with_low_byte(std::uint32_t word, std::uint32_t bytes,
                                                       int which) {
  return word | (bytes >> (8U * which) & 0xFFU);
}

}  // namespace nearhop::gpu::vendor
