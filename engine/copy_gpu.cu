#include <nearhop/engine/copy_kernels.h>
#include <nearhop/engine/gpu/pack.h>
#include <nearhop/engine/gpu/reduce.h>

namespace nearhop::gpu {
namespace {

struct Extents {
  std::int64_t rows;
  std::int64_t cols;
};

// Tensors without gaps count as one long row, which packs whatever their width.
template <class... Tensors>
Extents extents_of(const Tensor& first, const Tensors&... others) {
  if (first.is_contiguous() && (others.is_contiguous() && ...)) return {1, first.numel()};
  return {first.rows(), first.cols()};
}

template <class Void>
BasicMatrixRef<Void> rows_in(Extents extents, BasicMatrixRef<Void> matrix) {
  return {matrix.data, extents.rows == 1 ? 0 : matrix.ld};
}

template <class To, class From>
void require_all_fit(const Context& context, Extents extents, MatrixRef from) {
  const auto misfit =
      find_first(context, extents.rows * extents.cols, [=] __device__(std::int64_t i) {
        return !fits<To>(from.row<From>(i / extents.cols)[i % extents.cols]);
      });
  if (!misfit) return;
  convert<To>(fetch(context, from.row<From>(*misfit / extents.cols) + *misfit % extents.cols));
}

template <class From, class To, int N = 1>
void copy_as(const Context& context, Extents extents, MatrixRef from, MutableMatrixRef to) {
  if constexpr (kMayNotFit<To, From>) require_all_fit<To, From>(context, extents, from);
  for_each_cell(context, extents.rows, extents.cols / N,
                [=] __device__(std::int64_t row, std::int64_t pack) {
                  const Pack<From, N> values = load<N>(from.row<From>(row) + pack * N);
                  store(to.row<To>(row) + pack * N,
                        Pack<To, N>::of([&](int i) { return cast<To>(values[i]); }));
                });
}

template <class T, int N = 1>
void fill_as(const Context& context, Extents extents, T value, MutableMatrixRef to) {
  for_each_cell(context, extents.rows, extents.cols / N,
                [=] __device__(std::int64_t row, std::int64_t pack) {
                  store(to.row<T>(row) + pack * N, Pack<T, N>::all(value));
                });
}

template <class T, int N>
void add_as(const Context& context, Extents extents, MatrixRef a, MatrixRef b,
            MutableMatrixRef sum) {
  for_each_cell(
      context, extents.rows, extents.cols / N, [=] __device__(std::int64_t row, std::int64_t pack) {
        const std::int64_t col = pack * N;
        store(sum.row<T>(row) + col, load<N>(a.row<T>(row) + col) + load<N>(b.row<T>(row) + col));
      });
}

template <class T>
void add_halves(const Context& context, Extents extents, MatrixRef a, MatrixRef b,
                MutableMatrixRef sum) {
  for_each_cell(context, extents.rows, extents.cols,
                [=] __device__(std::int64_t row, std::int64_t col) {
                  sum.row<T>(row)[col] = T(a.row<T>(row)[col] + b.row<T>(row)[col]);
                });
}

}  // namespace

void copy(const Context& context, const Tensor& from, Tensor& to) {
  const Extents extents = extents_of(from, to);
  const MatrixRef in = rows_in(extents, from.matrix());
  const MutableMatrixRef out = rows_in(extents, to.mutable_matrix());
  if (from.dtype() != to.dtype()) {
    dispatch_any(from.dtype(), [&]<class From>() {
      dispatch_any(to.dtype(), [&]<class To>() { copy_as<From, To>(context, extents, in, out); });
    });
  } else if (to.dtype() == DType::kFloat32) {
    const auto run = [&]<class T, int N>() { copy_as<T, T, N>(context, extents, in, out); };
    dispatch_packs(to.dtype(), extents.cols, run, in, out);
  } else {
    dispatch_bits(to.dtype(), [&]<class T>() { copy_as<T, T>(context, extents, in, out); });
  }
}

void fill(const Context& context, double value, Tensor& to) {
  const Extents extents = extents_of(to);
  const MutableMatrixRef out = rows_in(extents, to.mutable_matrix());
  const auto run = [&]<class T, int N = 1>() {
    fill_as<T, N>(context, extents, convert<T>(value), out);
  };
  if (to.dtype() == DType::kFloat32) return dispatch_packs(to.dtype(), extents.cols, run, out);
  dispatch_any(to.dtype(), run);
}

void add(const Context& context, const Tensor& a, const Tensor& b, Tensor& sum) {
  const Extents extents = extents_of(a, b, sum);
  const MatrixRef first = rows_in(extents, a.matrix());
  const MatrixRef second = rows_in(extents, b.matrix());
  const MutableMatrixRef out = rows_in(extents, sum.mutable_matrix());
  if (is_half(sum.dtype())) {
    return dispatch_half(sum.dtype(),
                         [&]<class T>() { add_halves<T>(context, extents, first, second, out); });
  }
  const auto run = [&]<class T, int N>() { add_as<T, N>(context, extents, first, second, out); };
  dispatch_packs(sum.dtype(), extents.cols, run, first, second, out);
}

}  // namespace nearhop::gpu
