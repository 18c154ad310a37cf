#include <nearhop/engine/gpu/launch.h>
#include <nearhop/engine/gpu/stored.h>
#include <nearhop/ops/quantize/kernels.h>

namespace nearhop::gpu {
namespace {

constexpr std::int64_t kBandRows = 256;

// A lane takes one pack of a band of rows. As integers, the bits of magnitudes are in the order of
// their values, with NaN last, and an atomic maximum of integers does not depend on the order.
template <int N>
struct WidenRange {
  __device__ __forceinline__ void operator()(std::int64_t band, std::int64_t pack) const {
    constexpr int kRowsAtOnce = 4;
    const std::int64_t end = std::min(rows, (band + 1) * kBandRows);
    Pack<std::uint32_t, N> largest{};
    for (std::int64_t first = band * kBandRows; first < end; first += kRowsAtOnce) {
      Raw<float, N> raw[kRowsAtOnce];
#pragma unroll
      for (int i = 0; i < kRowsAtOnce; ++i) {
        raw[i] = load_raw<N>(x.at(std::min(first + i, end - 1), pack * N));
      }
#pragma unroll
      for (const Raw<float, N>& row : raw) {
        const Pack<float, N> values = row.widened();
        largest = Pack<std::uint32_t, N>::of([&](int i) {
          return std::max(largest[i], std::bit_cast<std::uint32_t>(values[i]) & 0x7FFF'FFFFU);
        });
      }
    }
#pragma unroll
    for (int i = 0; i < N; ++i) atomicMax(range + pack * N + i, largest[i]);
  }

  std::int64_t rows;
  StoredMatrix<const float> x;
  std::uint32_t* range;
};

template <int N>
struct Quantize {
  __device__ __forceinline__ void operator()(std::int64_t row, std::int64_t pack) const {
    const std::int64_t col = pack * N;
    const Pack<float, N> values = load<N>(x.at(row, col));
    const auto level_of = [&](int i) {
      const float level = scale[col + i] == 0 ? 0 : values[i] / scale[col + i] * kQuantizedRange;
      return static_cast<std::int8_t>(
          std::rint(std::fmin(std::fmax(level, -kQuantizedRange), kQuantizedRange)));
    };
    store(out.row<std::int8_t>(row) + col, Pack<std::int8_t, N>::of(level_of));
  }

  StoredMatrix<const float> x;
  const float* scale;
  MutableMatrixRef out;
};

template <int N>
struct Dequantize {
  __device__ __forceinline__ void operator()(std::int64_t row, std::int64_t pack) const {
    const std::int64_t col = pack * N;
    const auto steps = Pack<float, N>::of([&](int i) { return scale[col + i] / kQuantizedRange; });
    store(out.at(row, col), load_raw<N>(x.at(row, col)).widened() * steps);
  }

  StoredMatrix<const float, kDownToInt8> x;
  const float* scale;
  StoredMatrix<float> out;
};

}  // namespace

void column_range(const Context& context, const ColumnRangeArgs& args) {
  auto* const range = reinterpret_cast<std::uint32_t*>(args.out);
  for_each(context, args.x.cols, [=] __device__(std::int64_t col) { range[col] = 0; });
  const auto run = [&]<class T, int N>() {
    for_each_cell(context, ceil_div(args.rows, kBandRows), args.x.cols / N,
                  WidenRange<N>{args.rows, args.x, range});
  };
  dispatch_stored(args.x.dtype, args.x.cols, run, args.x);
}

void quantize(const Context& context, const QuantizeArgs& args) {
  const auto run = [&]<class T, int N>() {
    for_each_cell(context, args.rows, args.x.cols / N,
                  Quantize<N>{args.x, args.scale, args.out.matrix});
  };
  dispatch_stored(args.x.dtype, args.x.cols, run, args.x, args.out);
}

void dequantize(const Context& context, const QuantizeArgs& args) {
  const auto run = [&]<class T, int N>() {
    for_each_cell(context, args.rows, args.x.cols / N, Dequantize<N>{args.x, args.scale, args.out});
  };
  dispatch_stored(args.x.dtype, args.x.cols, run, args.x, args.out);
}

}  // namespace nearhop::gpu
