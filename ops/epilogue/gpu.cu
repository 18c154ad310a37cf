#include <nearhop/engine/gpu/launch.h>
#include <nearhop/ops/epilogue/finish_gpu.h>

namespace nearhop::gpu {
namespace {

template <class T, int N>
struct ApplyEpilogue {
  __device__ __forceinline__ void operator()(std::int64_t row, std::int64_t pack) const {
    finish(row, pack * N, load<N>(x.at(row, pack * N)));
  }
  StoredMatrix<const T> x;
  Finisher<T, N> finish;
};

// The derivative of an activation, in terms of its output y.
template <class T>
__device__ __forceinline__ T slope(Activation activation, T y) {
  if (activation == Activation::kSigmoid) return y * (1 - y);
  if (activation == Activation::kTanh) return std::fma(-y, y, T{1});
  const T below_zero = activation == Activation::kElu ? y + 1 : static_cast<T>(kLeakySlope);
  return y <= 0 ? below_zero : 1;
}

constexpr int kRowsAtOnce = 4;

// A lane takes one pack of a band of rows, and leaves their sum for the gradient of the bias.
template <class T, int N>
struct EpilogueGrad {
  using Values = Pack<T, N>;

  __device__ __forceinline__ Values carried_back(Values grad, const Values& out, std::int64_t row,
                                                 std::int64_t col) const {
    const Activation activation = args.epilogue.activation;
    if (activation == Activation::kRelu) {
      // A dropped value is zero like a negative one, so the mask need not be drawn again.
      return Values::of([&](int i) { return out[i] <= 0 ? 0 : grad[i] * mask.scale(); });
    }
    if (mask.drops())
      grad = grad * Values::of([&](int i) { return mask.factor(row, args.cols, col + i); });
    if (activation == Activation::kNone) return grad;
    return grad * Values::of([&](int i) { return slope(activation, out[i] * unscale); });
  }

  __device__ __forceinline__ void operator()(std::int64_t band, std::int64_t pack) const {
    const std::int64_t col = pack * N;
    const std::int64_t end = std::min(args.rows, (band + 1) * band_rows);
    Values total{};
    for (std::int64_t first = band * band_rows; first < end; first += kRowsAtOnce) {
      // The result may overwrite the gradient, so the compiler cannot bring these loads forward.
      Raw<T, N> grad[kRowsAtOnce];
      Raw<T, N> out[kRowsAtOnce];
#pragma unroll
      for (int i = 0; i < kRowsAtOnce; ++i) {
        const std::int64_t row = std::min(first + i, end - 1);
        grad[i] = load_raw<N>(grads.at(row, col));
        out[i] = load_raw<N>(outs.at(row, col), outs.exists());
      }
#pragma unroll
      for (int i = 0; i < kRowsAtOnce; ++i) {
        const std::int64_t row = first + i;
        if (row >= end) continue;
        const Values result = carried_back(grad[i].widened(), out[i].widened(), row, col);
        if (results.exists()) store(results.at(row, col), result);
        total = total + as_stored(grads.format(), result);
      }
    }
    if (sums != nullptr) store(sums + band * args.cols + col, total);
  }

  EpilogueGradArgs args;
  DropoutMask<T> mask;
  T unscale;
  std::int64_t band_rows;
  T* sums;  // optional: a row for each band
  StoredMatrix<const T> grads = Typed<const void>{args.grad, args.dtype};
  StoredMatrix<const T> outs = Typed<const void>{args.out, args.dtype};
  StoredMatrix<T> results = Typed<void>{args.grad_result, args.dtype};
};

template <class T, int N>
void grad_packed(const Context& context, const EpilogueGradArgs& args) {
  const bool sums_columns = args.grad_bias != nullptr;
  const std::int64_t band_rows = sums_columns ? 16 * kRowsAtOnce : kRowsAtOnce;
  const std::int64_t bands = ceil_div(std::max<std::int64_t>(args.rows, 1), band_rows);
  const bool is_last = !sums_columns || bands == 1;
  const auto sums = context.scratch<T>(is_last ? 0 : bands * args.cols);
  for_each_cell(context, bands, args.cols / N,
                EpilogueGrad<T, N>{args,
                                   {args.epilogue.dropout, args.epilogue.dropout_key},
                                   static_cast<T>(1 - args.epilogue.dropout),
                                   band_rows,
                                   is_last ? static_cast<T*>(args.grad_bias) : sums.data()});
  if (!is_last)
    sum_columns(context, dtype_of<T>(), bands, args.cols, {sums.data(), args.cols}, args.grad_bias);
}

}  // namespace

void apply_epilogue(const Context& context, const ApplyEpilogueArgs& args) {
  const Rows x{args.x, args.cols, args.dtype};
  const MutableRows out{args.out, args.cols, args.out_dtype.value_or(args.dtype)};
  const auto run = [&]<class T, int N>() {
    for_each_cell(context, args.rows, args.cols / N, ApplyEpilogue<T, N>{x, {args.epilogue, out}});
  };
  dispatch_finished<kHalvesPerPack>(args.dtype, args.cols, args.epilogue, out, run, x);
}

void epilogue_grad(const Context& context, const EpilogueGradArgs& args) {
  const auto run = [&]<class T, int N>() { grad_packed<T, N>(context, args); };
  dispatch_stored(args.dtype, args.cols, run, Typed<const void>{args.grad, args.dtype},
                  Typed<const void>{args.out, args.dtype},
                  Typed<void>{args.grad_result, args.dtype},
                  Typed<void>{{args.grad_bias}, accumulator_of(args.dtype)});
}

void sum_columns(const Context& context, DType dtype, std::int64_t rows, std::int64_t cols,
                 MatrixRef x, void* out) {
  epilogue_grad(context, {dtype, rows, cols, x, {}, {}, {}, out});
}

}  // namespace nearhop::gpu
