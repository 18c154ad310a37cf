// Internal, compiled once per SIMD target: products with so few columns, such as a binary
// classifier's last, that dot products beat the tiles of dense-inl.h.
#if defined(NEARHOP_OPS_MATMUL_THIN_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NEARHOP_OPS_MATMUL_THIN_INL_H
#undef NEARHOP_OPS_MATMUL_THIN_INL_H
#else
#define NEARHOP_OPS_MATMUL_THIN_INL_H
#endif

#include <nearhop/engine/parallel.h>
#include <nearhop/ops/epilogue/finish-inl.h>
#include <nearhop/ops/matmul/kernels.h>
#include <nearhop/ops/rows/kernels.h>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {

inline constexpr std::int64_t kMaxThinCols = 2;

/// It does not ask how many rows there are, so that a row has the same bits in any batch.
inline bool is_thin(const MatmulArgs& args) {
  return args.dtype == DType::kFloat32 && !args.trans_a && args.n <= kMaxThinCols &&
         args.k >= args.n * kLanes<Tag<float>>;
}

inline void multiply_thin(const Context& context, const MatmulArgs& args) {
  constexpr std::int64_t kMaxChunkRows = 256;
  constexpr std::int64_t kChunkValues = 8192;  // so that each column finds the rows still in L1
  const auto columns = context.scratch<float>(args.n * args.k);
  for (std::int64_t col = 0; col < args.n; ++col) {
    for (std::int64_t j = 0; j < args.k; ++j) {
      columns[col * args.k + j] =
          args.trans_b ? args.b.row<float>(col)[j] : args.b.row<float>(j)[col];
    }
  }
  const Finisher<float> finish(args.epilogue, args.out_dtype.value_or(args.dtype), args.out, args.m,
                               args.n);
  const Rows rows{args.a, args.k, args.dtype};
  const std::int64_t chunk = std::clamp<std::int64_t>(kChunkValues / args.k, 8, kMaxChunkRows);
  parallel_for(args.m, grain_for(args.k), [&](std::int64_t begin, std::int64_t end) {
    std::array<float, kMaxChunkRows> products;
    std::array<float, kMaxChunkRows * kMaxThinCols + kLanes<Tag<float>>> sums{};
    for (; begin < end; begin += chunk) {
      const std::int64_t count = std::min(chunk, end - begin);
      for (std::int64_t col = 0; col < args.n; ++col) {
        const Rows column{{&columns[col * args.k], 0}, args.k, args.dtype};
        dots({args.dtype, count, 1, products.data(), column, rows.from(begin)});
        for (std::int64_t i = 0; i < count; ++i) sums[i * args.n + col] = products[i];
      }
      finish({begin, 0, count, args.n}, sums.data(), args.n);
    }
    hwy::FlushStream();
  });
}

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
