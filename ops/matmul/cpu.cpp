// Products on the CPU. A sample of the operands decides between the dense and the sparse inner
// loop.
#include <nearhop/engine/parallel.h>
#include <nearhop/ops/matmul/kernels.h>
#include <nearhop/ops/simd/targets.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nearhop/ops/matmul/cpu.cpp"
#include <hwy/foreach_target.h>

#include <nearhop/ops/matmul/dense-inl.h>
#include <nearhop/ops/matmul/sparse-inl.h>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {
namespace {

// Whether skipping the zeros of x pays, when each of its elements multiplies `reuse` others.
template <class T>
bool has_zeros_to_skip(MatrixRef x, std::int64_t rows, std::int64_t cols, std::int64_t reuse) {
  constexpr std::int64_t kSampledRows = 32;
  constexpr double kMaxDensity = 0.4;  // it breaks even near 0.55 with 48 KiB of L1
  if (rows < 8 * kSampledRows || cols < kMaskBits || reuse < kMinSparseVectors * kLanes<Tag<T>>)
    return false;
  const std::int64_t width = std::min<std::int64_t>(cols, 256);
  std::int64_t zeros = 0;
  for (std::int64_t i = 0; i < kSampledRows; ++i) {
    const T* const run = x.row<T>(rows * i / kSampledRows) + (cols - width) * i / kSampledRows;
    zeros += std::count(run, run + width, T{0});
  }
  return static_cast<double>(zeros) > (1 - kMaxDensity) * static_cast<double>(kSampledRows * width);
}

// a^T b as the transpose of b^T a, which is small when k is the long axis.
template <class T>
void multiply_swapped(const Context& context, const MatmulArgs& args) {
  const auto swapped = context.scratch<T>(args.n * args.m);
  multiply_sparse<T>(context, {.dtype = args.dtype,
                               .m = args.n,
                               .n = args.m,
                               .k = args.k,
                               .a = args.b,
                               .trans_a = true,
                               .b = args.a,
                               .trans_b = false,
                               .epilogue = {},
                               .out = {swapped.data(), args.m}});
  const Finisher<T> finish(args.epilogue, args.dtype, args.out, args.m, args.n);
  parallel_for(args.m, grain_for(args.n), [&](std::int64_t begin, std::int64_t end) {
    const auto row = context.scratch<T>(args.n);
    for (std::int64_t i = begin; i < end; ++i) {
      for (std::int64_t j = 0; j < args.n; ++j) row[j] = swapped[j * args.m + i];
      finish({i, 0, 1, args.n}, row.data(), 0);
    }
    hwy::FlushStream();
  });
}

template <class T>
void multiply(const Context& context, const MatmulArgs& args) {
  const auto [a_rows, a_cols] =
      args.trans_a ? std::pair(args.k, args.m) : std::pair(args.m, args.k);
  if (has_zeros_to_skip<T>(args.a, a_rows, a_cols, args.n)) {
    multiply_sparse<T>(context, args);
  } else if (args.trans_a && !args.trans_b && args.k > args.m + args.n &&
             has_zeros_to_skip<T>(args.b, args.k, args.n, args.m)) {
    multiply_swapped<T>(context, args);
  } else {
    multiply_dense<T>(context, args);
  }
}

}  // namespace

void matmul_kernel(const Context& context, const MatmulArgs& args) {
  dispatch_float(args.dtype, [&]<class T>() { multiply<T>(context, args); });
}

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nearhop::cpu {

HWY_EXPORT(matmul_kernel);

void matmul(const Context& context, const MatmulArgs& args) {
  if (args.m > 0 && args.n > 0) HWY_DYNAMIC_DISPATCH(matmul_kernel)(context, args);
}

}  // namespace nearhop::cpu
#endif
