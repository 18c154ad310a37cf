#include <nearhop/engine/copy.h>
#include <nearhop/engine/copy_kernels.h>
#include <nearhop/engine/parallel.h>

#include <cmath>
#include <cstring>

namespace nearhop {
namespace cpu {
namespace {

// Each kernel is a function of one run of adjacent elements, so that the threading is compiled once
// and not for each pair of types.
using RunKernel = void (*)(const void* first, const void* second, void* out, std::int64_t count);

void for_each_run(RunKernel kernel, const Tensor& first, const Tensor& second, Tensor& out) {
  const auto in_bytes = static_cast<std::int64_t>(size_of(first.dtype()));
  const auto out_bytes = static_cast<std::int64_t>(size_of(out.dtype()));
  const MatrixRef a = first.matrix();
  const MatrixRef b = second.matrix();
  const MutableMatrixRef to = out.mutable_matrix();
  parallel_runs(out.rows(), out.cols(),
                first.is_contiguous() && second.is_contiguous() && out.is_contiguous(),
                [&](std::int64_t row, std::int64_t col, std::int64_t count) {
                  const auto at = [&](auto matrix, std::int64_t bytes) {
                    return matrix.template row<std::byte>(0) + (row * matrix.ld + col) * bytes;
                  };
                  kernel(at(a, in_bytes), at(b, in_bytes), at(to, out_bytes), count);
                });
}

template <class From, class To = From>
void copy_run(const void* from, const void* /*second*/, void* to, std::int64_t count) {
  if constexpr (std::is_same_v<From, To>) {
    std::memcpy(to, from, count * sizeof(To));
  } else {
    const auto* const source = static_cast<const From*>(from);
    std::transform(source, source + count, static_cast<To*>(to),
                   [](From value) { return convert<To>(value); });
  }
}

template <class T>
void add_run(const void* first, const void* second, void* sum, std::int64_t count) {
  const T* const run = static_cast<const T*>(first);
  std::transform(run, run + count, static_cast<const T*>(second), static_cast<T*>(sum),
                 [](Accumulator<T> a, Accumulator<T> b) { return static_cast<T>(a + b); });
}

RunKernel copier(DType from, DType to) {
  if (from == to) return dispatch_bits(to, []<class T>() -> RunKernel { return copy_run<T>; });
  return dispatch_any(from, [&]<class From>() {
    return dispatch_any(to, []<class To>() -> RunKernel { return copy_run<From, To>; });
  });
}

// A call of memcpy would cost more than a short row. So each is moved in pieces of a fixed size,
// and the last piece may overlap the one before.
template <std::int64_t kPiece>
void copy_short_rows(const Tensor& from, Tensor& to) {
  const auto item = static_cast<std::int64_t>(size_of(to.dtype()));
  const std::int64_t last = to.cols() * item - kPiece;
  const std::int64_t from_step = from.matrix().ld * item;
  const std::int64_t to_step = to.matrix().ld * item;
  const auto* const source = static_cast<const std::byte*>(from.matrix().data);
  auto* const target = static_cast<std::byte*>(to.mutable_matrix().data);
  parallel_each(to.rows(), to.cols(), [=](std::int64_t row) {
    const auto move = [&](std::int64_t at) {
      std::memcpy(target + row * to_step + at, source + row * from_step + at, kPiece);
    };
    if (last > 0) move(0);
    if (last > kPiece) move(kPiece);
    if (last > 2 * kPiece) move(2 * kPiece);
    move(last);
  });
}

}  // namespace

void copy(const Context& /*context*/, const Tensor& from, Tensor& to) {
  if (from.dtype() == to.dtype() && !(from.is_contiguous() && to.is_contiguous())) {
    const std::size_t bytes = to.cols() * size_of(to.dtype());
    if (bytes >= 4 && bytes < 16) return copy_short_rows<4>(from, to);
    if (bytes >= 16 && bytes <= 64) return copy_short_rows<16>(from, to);
  }
  for_each_run(copier(from.dtype(), to.dtype()), from, from, to);
}

void fill(const Context& /*context*/, double value, Tensor& to) {
  const MutableMatrixRef out = to.mutable_matrix();
  const bool is_zero = value == 0 && !std::signbit(value);
  dispatch_any(to.dtype(), [&]<class T>() {
    const T converted = convert<T>(value);
    parallel_runs(to.rows(), to.cols(), to.is_contiguous(),
                  [&](std::int64_t row, std::int64_t col, std::int64_t count) {
                    T* const run = out.row<T>(row) + col;
                    // memset need not read the lines that it overwrites.
                    if (is_zero) {
                      std::memset(run, 0, count * sizeof(T));
                    } else {
                      std::fill_n(run, count, converted);
                    }
                  });
  });
}

void add(const Context& /*context*/, const Tensor& a, const Tensor& b, Tensor& sum) {
  const auto adder = []<class T>() -> RunKernel { return add_run<T>; };
  for_each_run(dispatch_real(sum.dtype(), adder), a, b, sum);
}

}  // namespace cpu

void copy_strided(const void* data, std::span<const std::int64_t> byte_strides, Tensor& target) {
  if (target.numel() == 0) return;
  const MutableMatrixRef out = target.mutable_matrix();
  const Shape& shape = target.shape();
  std::array<std::int64_t, Shape::kMaxRank> stride{};
  std::ranges::copy(byte_strides, stride.begin());
  // Sixteen rows side by side use up each cache line of a column-major source.
  constexpr std::int64_t kBand = 16;
  const std::int64_t grain = round_up(grain_for(shape.cols()), kBand);
  dispatch_bits(target.dtype(), [&]<class T>() {
    parallel_for(shape.rows(), grain, [&](std::int64_t begin, std::int64_t end) {
      for (; begin < end; begin += kBand) {
        T* next = out.row<T>(begin);
        const auto copy_column = [ld = out.ld, step = stride[0], begin,
                                  rows = std::min(kBand, end - begin)](const std::byte* column,
                                                                       T* to) {
          for (std::int64_t row = 0; row < rows; ++row) {
            std::memcpy(to + row * ld, column + (begin + row) * step, sizeof(T));
          }
        };
        for (std::int64_t i = 0; i < shape[1]; ++i) {
          for (std::int64_t j = 0; j < shape[2]; ++j) {
            for (std::int64_t k = 0; k < shape[3]; ++k) {
              copy_column(static_cast<const std::byte*>(data) + i * stride[1] + j * stride[2] +
                              k * stride[3],
                          next++);
            }
          }
        }
      }
    });
  });
}

}  // namespace nearhop
