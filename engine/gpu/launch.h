// Internal, for .cu files: checked launches.
//
// A kernel is a function object, copied to the device: a lambda marked __device__ that captures by
// value or, where a profile should show its name, a struct. It may hold only device pointers.
#pragma once

#include <nearhop/engine/gpu/runtime.h>
#include <nearhop/engine/gpu/vendor.h>
#include <nearhop/engine/shape.h>

#include <algorithm>
#include <cstdint>

namespace nearhop::gpu {

inline constexpr int kBlockThreads = 256;

/// The threads of one launch can be numbered in 32 bits, which HIP requires and divides faster.
inline constexpr std::int64_t kMaxLaunchThreads = std::int64_t{1} << 30;

__device__ __forceinline__ int thread_in_block() { return static_cast<int>(threadIdx.x); }

/// The block's shared memory, uninitialised.
template <class T>
__device__ __forceinline__ T* shared_memory() {
  return reinterpret_cast<T*>(vendor::shared_memory());
}

/// A body for for_each_cell() may say in kLeastBlocks how many blocks must fit on a processor, and
/// then has all the registers that this leaves. Otherwise NVIDIA's compiler saves some by waiting
/// for a batch's first loads before it starts the last.
template <class Body>
constexpr int least_blocks() {
  if constexpr (requires { Body::kLeastBlocks; }) {
    return Body::kLeastBlocks;
  } else {
    return 0;
  }
}

namespace detail {

template <int kThreads, class Body>
__global__ void __launch_bounds__(kThreads) run_blocks(std::int64_t first, const Body body) {
  body(first + blockIdx.x);
}

struct Cells {
  std::int64_t first_row;
  std::int64_t first_col;
  unsigned cols;
  unsigned count;
};

template <class Body>
__global__ void __launch_bounds__(kBlockThreads, least_blocks<Body>())
    run_cells(Cells cells, const Body body) {
  const unsigned cell = blockIdx.x * kBlockThreads + threadIdx.x;
  if (cell >= cells.count) return;
  body(cells.first_row + cell / cells.cols, cells.first_col + cell % cells.cols);
}

template <class Body>
__global__ void __launch_bounds__(kBlockThreads) run_items(Cells items, const Body body) {
  const unsigned item = blockIdx.x * kBlockThreads + threadIdx.x;
  if (item < items.count) body(items.first_row + item);
}

template <class Range, class Body>
void launch(const Context& context, void (*kernel)(Range, Body), std::int64_t blocks, int threads,
            int shared_bytes, Range range, const Body& body) {
  const DeviceGuard guard(context.device());
  check(vendor::launch(kernel, static_cast<unsigned>(blocks), threads, shared_bytes,
                       native(context.stream()), range, body),
        context.device(), "launching a kernel");
}

}  // namespace detail

/// Calls body(block) on each of the kThreads threads of each block.
template <int kThreads = kBlockThreads, class Body>
void for_each_block(const Context& context, std::int64_t blocks, std::int64_t shared_bytes,
                    const Body& body) {
  constexpr std::int64_t kStep = kMaxLaunchThreads / kThreads;
  for (std::int64_t first = 0; first < blocks; first += kStep) {
    detail::launch(context, detail::run_blocks<kThreads, Body>, std::min(kStep, blocks - first),
                   kThreads, static_cast<int>(shared_bytes), first, body);
  }
}

/// Calls body(index) on a thread for each index below `count`.
template <class Body>
void for_each(const Context& context, std::int64_t count, const Body& body) {
  for (std::int64_t first = 0; first < count; first += kMaxLaunchThreads) {
    const auto items = static_cast<unsigned>(std::min(kMaxLaunchThreads, count - first));
    detail::launch(context, detail::run_items<Body>, ceil_div(items, kBlockThreads), kBlockThreads,
                   0, detail::Cells{first, 0, 1, items}, body);
  }
}

/// Calls body(row, col) on a thread for each cell of a matrix. Neighbours in a row are neighbouring
/// lanes, so they can form any LaneGroup whose size divides `cols` and `tile`. All rows get their
/// first `tile` columns done before any gets the next.
template <class Body>
void for_each_cell(const Context& context, std::int64_t rows, std::int64_t cols, const Body& body,
                   std::int64_t tile = kMaxLaunchThreads) {
  for (std::int64_t col = 0; col < cols; col += tile) {
    const auto width = static_cast<unsigned>(std::min(tile, cols - col));
    const std::int64_t step = kMaxLaunchThreads / width;
    for (std::int64_t row = 0; row < rows; row += step) {
      const auto cells = static_cast<unsigned>(std::min(step, rows - row) * width);
      detail::launch(context, detail::run_cells<Body>, ceil_div(cells, kBlockThreads),
                     kBlockThreads, 0, detail::Cells{row, col, width, cells}, body);
    }
  }
}

}  // namespace nearhop::gpu
