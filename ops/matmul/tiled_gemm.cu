// A block takes a square tile of c, a slice of k at a time through shared memory, and each lane
// keeps a small square of it in registers. The next slice is read while this one is multiplied.
//
// A weight's gradient has few tiles and a long k. That is split, by the shape alone, and the parts
// are added in order. That pass also rounds a result of 16 bits.
#include <nearhop/engine/gpu/launch.h>
#include <nearhop/engine/gpu/stored.h>
#include <nearhop/ops/matmul/gemm.h>

namespace nearhop::gpu {
namespace {

constexpr int kLanesPerSide = 16;
constexpr int kSlice = 16;
constexpr int kRun = 4;  // neighbouring elements that a lane reads from shared memory at once
static_assert(kLanesPerSide * kLanesPerSide == kBlockThreads);

// An operand as `extent` lines of k elements.
template <class T>
struct Operand {
  StoredMatrix<const T> matrix;
  std::int64_t extent;
  bool k_is_adjacent;
};

template <class T>
struct Factors {
  // With beta = 0, old() is not called.
  template <class Old>
  __device__ __forceinline__ T blend(T sum, const Old& old) const {
    return beta == 0 ? alpha * sum : std::fma(beta, old(), alpha * sum);
  }
  T alpha;
  T beta;
};

// A lane's square is kRuns x kRuns runs, spread over the tile so that no reads share a bank.
template <class T, int kRuns>
struct MultiplyTiles {
  static constexpr int kOwn = kRuns * kRun;
  static constexpr int kTile = kOwn * kLanesPerSide;
  static constexpr int kStride = kTile + kRun;
  static constexpr int kSharedBytes = 2 * kSlice * kStride * sizeof(T);

  using Slice = Pack<Raw<T, 1>, kOwn>;  // a lane's part of one

  struct Place {
    int line;
    int k;
  };

  // Neighbouring lanes read neighbouring addresses, whichever way the operand lies.
  static __device__ __forceinline__ Place place_of(const Operand<T>& x, int i) {
    const int element = thread_in_block() + i * kBlockThreads;
    return x.k_is_adjacent ? Place{element / kSlice, element % kSlice}
                           : Place{element % kTile, element / kTile};
  }

  static __device__ __forceinline__ Slice read(const Operand<T>& x, Format<T> format,
                                               std::int64_t first_line, std::int64_t first_k,
                                               std::int64_t end_k) {
    const StoredMatrix<const T> matrix = x.matrix.in_format(format);
    return Slice::of([&](int i) {
      const std::int64_t line = first_line + place_of(x, i).line;
      const std::int64_t k = first_k + place_of(x, i).k;
      return load_raw<1>(matrix.at(x.k_is_adjacent ? line : k, x.k_is_adjacent ? k : line),
                         line < x.extent && k < end_k);
    });
  }

  static __device__ __forceinline__ void stage(const Operand<T>& x, const Slice& values, T* slice) {
#pragma unroll
    for (int i = 0; i < kOwn; ++i)
      slice[place_of(x, i).k * kStride + place_of(x, i).line] = values[i].widened()[0];
  }

  static __device__ __forceinline__ int line_of(int lane, int own) {
    return (own / kRun * kLanesPerSide + lane) * kRun + own % kRun;
  }

  static __device__ __forceinline__ Pack<T, kOwn> own_part(const T* line, int lane) {
    Pack<T, kRun> runs[kRuns];
#pragma unroll
    for (int run = 0; run < kRuns; ++run) runs[run] = load<kRun>(line + line_of(lane, run * kRun));
    return Pack<T, kOwn>::of([&](int own) { return runs[own / kRun][own % kRun]; });
  }

  __device__ __forceinline__ void operator()(std::int64_t block) const {
    const std::int64_t tiles_m = ceil_div(a.extent, kTile);
    const std::int64_t tiles_n = ceil_div(b.extent, kTile);
    const std::int64_t first_i = block % tiles_m * kTile;
    const std::int64_t first_j = block / tiles_m % tiles_n * kTile;
    const std::int64_t part = block / tiles_m / tiles_n;
    const std::int64_t end_k = std::min(depth, (part + 1) * part_depth);
    const int lane_i = thread_in_block() % kLanesPerSide;
    const int lane_j = thread_in_block() / kLanesPerSide;
    T* const slice_a = shared_memory<T>();
    T* const slice_b = slice_a + kSlice * kStride;

    Pack<T, kOwn> totals[kOwn]{};
    a.matrix.format().template specialize<1>([&](Format<T> format) {
      Slice next_a = read(a, format, first_i, part * part_depth, end_k);
      Slice next_b = read(b, format, first_j, part * part_depth, end_k);
      for (std::int64_t first_k = part * part_depth; first_k < end_k; first_k += kSlice) {
        stage(a, next_a, slice_a);
        stage(b, next_b, slice_b);
        __syncthreads();
        next_a = read(a, format, first_i, first_k + kSlice, end_k);
        next_b = read(b, format, first_j, first_k + kSlice, end_k);
#pragma unroll 4
        for (int k = 0; k < kSlice; ++k) {
          const Pack<T, kOwn> from_a = own_part(slice_a + k * kStride, lane_i);
          const Pack<T, kOwn> from_b = own_part(slice_b + k * kStride, lane_j);
#pragma unroll
          for (int j = 0; j < kOwn; ++j) totals[j] = add_scaled(totals[j], from_a, from_b[j]);
        }
        __syncthreads();
      }
    });
#pragma unroll
    for (int own = 0; own < kOwn * kOwn; ++own) {
      const std::int64_t i = first_i + line_of(lane_i, own % kOwn);
      const std::int64_t j = first_j + line_of(lane_j, own / kOwn);
      if (i >= a.extent || j >= b.extent) continue;
      T& cell = out.row<T>(part * b.extent + j)[i];
      cell = factors.blend(totals[own / kOwn][own % kOwn], [&] { return cell; });
    }
  }

  Operand<T> a;
  Operand<T> b;
  std::int64_t depth;
  std::int64_t part_depth;
  MutableMatrixRef out;  // the parts lie side by side
  Factors<T> factors;
};

template <class T>
struct AddParts {
  __device__ __forceinline__ void operator()(std::int64_t j, std::int64_t i) const {
    T total = 0;
#pragma unroll 8
    for (std::int64_t part = 0; part < parts; ++part) total += terms[(part * n + j) * m + i];
    store(c.at(j, i), factors.blend(total, [&] { return load<1>(old_c.at(j, i))[0]; }));
  }

  const T* terms;
  std::int64_t parts;
  std::int64_t m;
  std::int64_t n;
  StoredMatrix<const T> old_c;
  StoredMatrix<T> c;
  Factors<T> factors;
};

template <class T, int kRuns>
void multiply(const Context& context, const Gemm& p) {
  using Kernel = MultiplyTiles<T, kRuns>;
  constexpr std::int64_t kEnoughBlocks = 512;
  constexpr std::int64_t kShortestPart = 16 * kSlice;
  const std::int64_t tiles = ceil_div(p.m, Kernel::kTile) * ceil_div(p.n, Kernel::kTile);
  const std::int64_t part_depth =
      std::max(round_up(ceil_div(p.k, ceil_div(kEnoughBlocks, tiles)), kSlice), kShortestPart);
  const std::int64_t parts = std::max<std::int64_t>(ceil_div(p.k, part_depth), 1);

  const Typed<void> c{p.c, p.c_dtype.value_or(p.dtype)};
  const Factors<T> factors{static_cast<T>(p.alpha), static_cast<T>(p.beta)};
  const bool is_direct = parts == 1 && c.dtype == dtype_of<T>();
  const auto partial = context.scratch<T>(is_direct ? 0 : parts * p.m * p.n);
  for_each_block(context, tiles * parts, Kernel::kSharedBytes,
                 Kernel{{Typed<const void>{p.a, p.dtype}, p.m, p.trans_a},
                        {Typed<const void>{p.b, p.dtype}, p.n, !p.trans_b},
                        p.k,
                        part_depth,
                        is_direct ? p.c : MutableMatrixRef{partial.data(), p.m},
                        is_direct ? factors : Factors<T>{1, 0}});
  if (is_direct) return;
  for_each_cell(context, p.n, p.m, AddParts<T>{partial.data(), parts, p.m, p.n, c, c, factors});
}

}  // namespace

void tiled_gemm(const Context& context, const Gemm& product) {
  const DType computed = accumulator_of(product.dtype);
  if (computed == DType::kFloat32 &&
      std::min(product.m, product.n) > MultiplyTiles<float, 1>::kTile) {
    return multiply<float, 2>(context, product);
  }
  dispatch_float(computed, [&]<class T>() { multiply<T, 1>(context, product); });
}

}  // namespace nearhop::gpu
