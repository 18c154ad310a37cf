// Internal: NVIDIA's side of vendor.h. Lanes run independently, so each call names its own.
#pragma once

#include <cuda_runtime.h>
#include <nearhop/engine/device.h>
#include <nearhop/engine/half.h>

#include <cstddef>
#include <cstdint>

#define NEARHOP_API(name) cuda##name

namespace nearhop::gpu::vendor {

inline constexpr DeviceType kDeviceType = DeviceType::kCuda;
inline constexpr bool kPoolSplitsBlocks = true;
inline constexpr bool kHasLaunchGraphs = true;

using Properties = cudaDeviceProp;
using LaneMask = std::uint32_t;

inline std::size_t most_shared_bytes(const Properties& of) { return of.sharedMemPerBlockOptin; }

template <class... Args>
cudaError_t launch(void (*kernel)(Args...), unsigned blocks, unsigned threads, int shared_bytes,
                   cudaStream_t stream, Args... args) {
  constexpr int kSharedWithoutAsking = 48 << 10;
  if (shared_bytes > kSharedWithoutAsking) {
    // Always the most, since other threads may be launching the same kernel with other sizes.
    int device = 0;
    int most = 0;
    cudaError_t status = cudaGetDevice(&device);
    if (status == cudaSuccess) {
      status = cudaDeviceGetAttribute(&most, cudaDevAttrMaxSharedMemoryPerBlockOptin, device);
    }
    if (status == cudaSuccess) {
      status = cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, most);
    }
    if (status != cudaSuccess) return status;
  }
  void* pointers[] = {&args...};
  return cudaLaunchKernel(kernel, blocks, threads, pointers, shared_bytes, stream);
}

__device__ __forceinline__ std::byte* shared_memory() {
  extern __shared__ __align__(16) std::byte memory[];
  return memory;
}

__device__ __forceinline__ int warp_size() { return 32; }

__device__ __forceinline__ std::uint32_t shuffle(LaneMask lanes, std::uint32_t word, int lane) {
  return __shfl_sync(lanes, word, lane);
}

__device__ __forceinline__ std::uint32_t shuffle_xor(LaneMask lanes, std::uint32_t word, int bits) {
  return __shfl_xor_sync(lanes, word, bits);
}

__device__ __forceinline__ LaneMask ballot(LaneMask lanes, bool vote) {
  return __ballot_sync(lanes, vote);
}

__device__ __forceinline__ void sync_lanes(LaneMask lanes) { __syncwarp(lanes); }

// The instructions of cuda_fp16.h and cuda_bf16.h, which would lengthen every file's compilation.
__device__ __forceinline__ float widen_float16(std::uint16_t bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

__device__ __forceinline__ std::uint16_t to_float16(float value) {
  std::uint16_t bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

__device__ __forceinline__ std::uint16_t to_bfloat16(float value) {
#if __CUDA_ARCH__ >= 800
  std::uint16_t bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
#else
  return BFloat16(value).bits;
#endif
}

/// `word`, whose low byte is 0, with byte `which` of `bytes` there.
__device__ __forceinline__ std::uint32_t with_low_byte(std::uint32_t word, std::uint32_t bytes,
                                                       int which) {
  return __byte_perm(bytes, word, 0x7650 + which);
}

}  // namespace nearhop::gpu::vendor
