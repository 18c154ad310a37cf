#include <nearhop/engine/gpu/launch.h>
#include <nearhop/ops/matmul/gemm.h>
#include <nearhop/ops/matmul/kernels.h>
#include <nearhop/ops/rows/kernels.h>

namespace nearhop::gpu {
namespace {

// Through shared memory, so that both the reads and the writes are of neighbouring addresses.
template <class T>
struct TransposeTiles {
  static constexpr int kTile = 32;
  static constexpr int kStride = kTile + 1;  // puts a column in different banks

  __device__ __forceinline__ void operator()(std::int64_t block) const {
    const std::int64_t first_row = block / ceil_div(args.cols, kTile) * kTile;
    const std::int64_t first_col = block % ceil_div(args.cols, kTile) * kTile;
    const int across = thread_in_block() % kTile;
    T* const tile = shared_memory<T>();
    for (int down = thread_in_block() / kTile; down < kTile; down += kBlockThreads / kTile) {
      if (first_row + down >= args.rows || first_col + across >= args.cols) break;
      tile[down * kStride + across] = args.x.row<T>(first_row + down)[first_col + across];
    }
    __syncthreads();
    for (int down = thread_in_block() / kTile; down < kTile; down += kBlockThreads / kTile) {
      if (first_col + down >= args.cols || first_row + across >= args.rows) break;
      args.out.row<T>(first_col + down)[first_row + across] = tile[across * kStride + down];
    }
  }

  TransposeArgs args;
};

}  // namespace

void matmul(const Context& context, const MatmulArgs& args) {
  if (args.m == 0 || args.n == 0) return;
  const DType out_dtype = args.out_dtype.value_or(args.dtype);
  EpilogueArgs rest = args.epilogue;
  const double alpha = std::exchange(rest.alpha, 1);
  const double beta = std::exchange(rest.beta, 0);
  // A row-major matrix is its own transpose in column-major order, and (a b)' is b' a'.
  const auto multiply = [&](double factor_of_c, MutableMatrixRef c, DType c_dtype) {
    gemm(context, {args.dtype, args.trans_b, args.trans_a, args.n, args.m, args.k, alpha, args.b,
                   args.a, factor_of_c, c, c_dtype});
  };
  if (is_half(out_dtype) && !rest.changes_nothing()) {
    // The epilogue must see the sums before they are rounded.
    const auto sums = context.scratch<float>(args.m * args.n);
    multiply(0, {sums.data(), args.n}, DType::kFloat32);
    rest.beta = beta;
    return apply_epilogue(
        context,
        {DType::kFloat32, args.m, args.n, {sums.data(), args.n}, rest, args.out, out_dtype});
  }
  // The addend always goes through the product, so that the bits do not depend on where it lies.
  if (beta != 0 && rest.addend.data != args.out.data) {
    parallel_combine(context, {out_dtype,
                               Combine::kCopy,
                               args.m,
                               {args.out, args.n, out_dtype},
                               {rest.addend, args.n, out_dtype}});
  }
  multiply(beta, args.out, out_dtype);
  if (rest.changes_nothing()) return;
  apply_epilogue(context,
                 {out_dtype, args.m, args.n, {args.out.data, args.out.ld}, rest, args.out});
}

void transpose(const Context& context, const TransposeArgs& args) {
  const auto run = [&]<class T>() {
    using Kernel = TransposeTiles<T>;
    for_each_block(context, ceil_div(args.rows, Kernel::kTile) * ceil_div(args.cols, Kernel::kTile),
                   Kernel::kTile * Kernel::kStride * sizeof(T), Kernel{args});
  };
  if (is_half(args.dtype)) return run.template operator()<std::uint16_t>();
  dispatch_float(args.dtype, run);
}

}  // namespace nearhop::gpu
