// Products on the CPU. A sample of the operands decides between the dense and the sparse inner
// loop.
#include <nearhop/engine/parallel.h>
#include <nearhop/ops/matmul/kernels.h>
#include <nearhop/ops/simd/targets.h>

#include <atomic>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nearhop/ops/matmul/cpu.cpp"
#include <hwy/foreach_target.h>

#include <nearhop/ops/matmul/dense-inl.h>
#include <nearhop/ops/matmul/narrow-inl.h>
#include <nearhop/ops/matmul/sparse-inl.h>
#include <nearhop/ops/matmul/thin-inl.h>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {
namespace {

// Skipping zeros breaks even near a density of 0.55 with 48 KiB of L1, and so near half of that
// against a dot instruction.
constexpr double kMaxDensity = 0.4;
constexpr double kMaxDensityBesideDots = 0.27;

// Whether skipping the zeros of x pays, when each of its elements multiplies `reuse` others.
template <class T>
bool has_zeros_to_skip(const Block& x, std::int64_t reuse, double max_density) {
  constexpr std::int64_t kSampledRows = 32;
  const std::int64_t rows = x.rows.size;
  const std::int64_t cols = x.cols.size;
  if (rows < 8 * kSampledRows || cols < kMaskBits || reuse < kMinSparseVectors * kLanes<Tag<T>>)
    return false;
  const std::int64_t width = std::min<std::int64_t>(cols, 256);
  std::int64_t zeros = 0;
  dispatch_stored<T>(x.dtype, [&]<class Stored>() {
    for (std::int64_t i = 0; i < kSampledRows; ++i) {
      const Stored* const run =
          x.whole.row<Stored>(rows * i / kSampledRows) + (cols - width) * i / kSampledRows;
      zeros += std::count_if(run, run + width, [](T value) { return value == 0; });
    }
  });
  return static_cast<double>(zeros) > (1 - max_density) * static_cast<double>(kSampledRows * width);
}

// a^T b as the transpose of b^T a, which is small when k is the long axis.
template <class T, class Dot>
void multiply_swapped(const Context& context, const MatmulArgs& args) {
  const auto swapped = context.scratch<T>(args.n * args.m);
  multiply_sparse<T, Dot>(context, {.dtype = args.dtype,
                                    .m = args.n,
                                    .n = args.m,
                                    .k = args.k,
                                    .a = args.b,
                                    .trans_a = true,
                                    .b = args.a,
                                    .trans_b = false,
                                    .epilogue = {},
                                    .out = {swapped.data(), args.m},
                                    .out_dtype = dtype_of<T>()});
  const Finisher<T> finish(args.epilogue, args.out_dtype.value_or(args.dtype), args.out, args.m,
                           args.n);
  parallel_for(args.m, grain_for(args.n), [&](std::int64_t begin, std::int64_t end) {
    const auto row = context.scratch<T>(args.n);
    for (std::int64_t i = begin; i < end; ++i) {
      for (std::int64_t j = 0; j < args.n; ++j) row[j] = swapped[j * args.m + i];
      finish({i, 0, 1, args.n}, row.data(), 0);
    }
    hwy::FlushStream();
  });
}

// Returns whether it did.
template <class T, class Dot = SingleProduct>
bool multiply_if_sparse(const Context& context, const MatmulArgs& args, double max_density) {
  const Range m{0, args.m};
  const Range k{0, args.k};
  const Block a{args.dtype, args.a, args.trans_a ? k : m, args.trans_a ? m : k};
  if (has_zeros_to_skip<T>(a, args.n, max_density)) {
    multiply_sparse<T, Dot>(context, args);
    return true;
  }
  const bool swaps =
      args.trans_a && !args.trans_b && args.k > args.m + args.n &&
      has_zeros_to_skip<T>({args.dtype, args.b, k, {0, args.n}}, args.m, max_density);
  if (swaps) multiply_swapped<T, Dot>(context, args);
  return swaps;
}

}  // namespace

void matmul_kernel(const Context& context, const MatmulArgs& args, bool emulates_dots) {
  if (NarrowProduct::suits(args)) return NarrowProduct(context, args).run();
  if (is_thin(args)) return multiply_thin(context, args);
  if (args.dtype == DType::kBFloat16 && emulates_dots)
    return multiply_dense<float, PortableDot>(context, args);
  if (args.dtype == DType::kBFloat16 && native_dot_pays()) {
    if (multiply_if_sparse<float, NativeDot>(context, args, kMaxDensityBesideDots)) return;
    return multiply_dense<float, NativeDot>(context, args);
  }
  dispatch_float(accumulator_of(args.dtype), [&]<class T>() {
    if (!multiply_if_sparse<T>(context, args, kMaxDensity)) multiply_dense<T>(context, args);
  });
}

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nearhop::cpu {

namespace {

HWY_EXPORT(matmul_kernel);

std::atomic<bool> emulates_dots = false;

}  // namespace

void emulate_bfloat16_dots(bool emulates) { emulates_dots = emulates; }

void matmul(const Context& context, const MatmulArgs& args) {
  if (args.m > 0 && args.n > 0) HWY_DYNAMIC_DISPATCH(matmul_kernel)(context, args, emulates_dots);
}

}  // namespace nearhop::cpu
#endif
