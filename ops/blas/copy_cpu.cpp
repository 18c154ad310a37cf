// Copies between the two orders, a square of whole cache lines at a time. Memory sets the pace, so
// the 16-byte vectors of every processor are enough.
#include <nearhop/engine/parallel.h>
#include <nearhop/ops/blas/kernels.h>

#include <array>
#include <cstring>
#include <utility>

namespace nearhop::cpu {
namespace {

constexpr std::size_t kVectorBytes = 16;
constexpr std::int64_t kStripRows = 256;

template <class T>
constexpr std::int64_t kPerLine = kCacheLine / sizeof(T);

struct Block {
  std::int64_t row;
  std::int64_t col;
  std::int64_t rows;
  std::int64_t cols;
};

// Interleaving the first half of the vectors with the second, log2(lanes) times, transposes them.
template <class T, std::size_t... kLane>
[[gnu::always_inline]] inline void transpose_vectors(const T* from, std::int64_t from_ld, T* to,
                                                     std::int64_t to_ld,
                                                     std::index_sequence<kLane...> /*lanes*/) {
  using Vector [[gnu::vector_size(kVectorBytes)]] = T;
  constexpr std::size_t kLanes = sizeof...(kLane);
  Vector rows[kLanes];
  (std::memcpy(&rows[kLane], from + kLane * from_ld, kVectorBytes), ...);
#pragma GCC unroll 4
  for (std::size_t round = 1; round < kLanes; round *= 2) {
    const Vector before[]{rows[kLane]...};
#pragma GCC unroll 8
    for (std::size_t i = 0; i < kLanes / 2; ++i) {
      const Vector a = before[i];
      const Vector b = before[i + kLanes / 2];
      rows[2 * i] = __builtin_shufflevector(a, b, (kLane / 2 + kLane % 2 * kLanes)...);
      rows[2 * i + 1] =
          __builtin_shufflevector(a, b, ((kLanes + kLane) / 2 + kLane % 2 * kLanes)...);
    }
  }
  (std::memcpy(to + kLane * to_ld, &rows[kLane], kVectorBytes), ...);
}

template <class T>
void transpose_square(const T* from, std::int64_t from_ld, T* to, std::int64_t to_ld) {
  constexpr std::int64_t kLanes = kVectorBytes / sizeof(T);
  for (std::int64_t j = 0; j < kPerLine<T>; j += kLanes) {
    for (std::int64_t i = 0; i < kPerLine<T>; i += kLanes) {
      if constexpr (kLanes == 1) {
        std::memcpy(to + j * to_ld + i, from + i * from_ld + j, sizeof(T));
      } else {
        transpose_vectors(from + i * from_ld + j, from_ld, to + j * to_ld + i, to_ld,
                          std::make_index_sequence<kLanes>());
      }
    }
  }
}

template <class T>
void copy_elements(const CopyMatrixArgs& args, Block block) {
  const auto copy = [from = args.from, to = args.to, block](std::int64_t i, std::int64_t j) {
    std::memcpy(to.at<T>(block.row + i, block.col + j), from.at<T>(block.row + i, block.col + j),
                sizeof(T));
  };
  if (block.cols >= block.rows) {
    for (std::int64_t i = 0; i < block.rows; ++i) {
      for (std::int64_t j = 0; j < block.cols; ++j) copy(i, j);
    }
  } else {
    for (std::int64_t j = 0; j < block.cols; ++j) {
      for (std::int64_t i = 0; i < block.rows; ++i) copy(i, j);
    }
  }
}

// Its whole squares, and then the thin strips at its edges. No rows are listed.
template <class T>
void transpose_block(const CopyMatrixArgs& args, Block block) {
  constexpr std::int64_t kSide = kPerLine<T>;
  const std::int64_t rows = block.rows / kSide * kSide;
  const std::int64_t cols = block.cols / kSide * kSide;
  for (std::int64_t j = block.col; j < block.col + cols; j += kSide) {
    for (std::int64_t i = block.row; i < block.row + rows; i += kSide) {
      transpose_square(args.from.at<T>(i, j), args.from.leading_step(), args.to.at<T>(i, j),
                       args.to.leading_step());
    }
    copy_elements<T>(args, {block.row + rows, j, block.rows - rows, kSide});
  }
  copy_elements<T>(args, {block.row, block.col + cols, block.rows, block.cols - cols});
}

template <class T, class Void>
StridedMatrix<Void> starting_at(StridedMatrix<Void> matrix, std::int64_t row, std::int64_t col) {
  const std::int64_t* const index = std::exchange(matrix.index, nullptr);
  return {matrix.template at<T>(index != nullptr ? 0 : row, col), matrix.row_step, matrix.col_step,
          index != nullptr ? index + row : nullptr};
}

// The listed rows of a column-major matrix are picked column by column, into a strip that is then
// transposed like any other block; or the reverse.
template <class T>
void transpose_listed(const CopyMatrixArgs& args, Block block) {
  T strip[kPerLine<T> * kStripRows];
  for (std::int64_t j = 0; j < block.cols; j += kPerLine<T>) {
    for (std::int64_t i = 0; i < block.rows; i += kStripRows) {
      const Block part{0, 0, std::min(kStripRows, block.rows - i),
                       std::min(kPerLine<T>, block.cols - j)};
      const CopyMatrixArgs in{args.dtype,
                              part.rows,
                              part.cols,
                              starting_at<T>(args.from, block.row + i, block.col + j),
                              {strip, 1, kStripRows}};
      const CopyMatrixArgs out{args.dtype,
                               part.rows,
                               part.cols,
                               {strip, 1, kStripRows},
                               starting_at<T>(args.to, block.row + i, block.col + j)};
      const bool gathers = args.from.index != nullptr;
      (gathers ? copy_elements<T> : transpose_block<T>)(in, part);
      (gathers ? transpose_block<T> : copy_elements<T>)(out, part);
    }
  }
}

}  // namespace

void copy_matrix(const Context& /*context*/, const CopyMatrixArgs& args) {
  if (args.rows == 0 || args.cols == 0) return;
  dispatch_bits(args.dtype, [&]<class T>() {
    if (args.from.col_step == 1 && args.to.col_step == 1) {
      return parallel_each(args.rows, args.cols, [args](std::int64_t row) {
        std::memcpy(args.to.at<T>(row, 0), args.from.at<T>(row, 0), args.cols * sizeof(T));
      });
    }
    const std::int64_t least_rows = std::min<std::int64_t>(args.rows, kStripRows);
    const std::int64_t cols = std::min(args.cols, round_up(grain_for(least_rows), kPerLine<T>));
    const std::int64_t rows = round_up(grain_for(cols), kPerLine<T>);
    const bool is_listed = args.from.index != nullptr || args.to.index != nullptr;
    const std::int64_t across = ceil_div(args.cols, cols);
    parallel_for(ceil_div(args.rows, rows) * across, 1, [&](std::int64_t task, std::int64_t) {
      const std::int64_t row = task / across * rows;
      const std::int64_t col = task % across * cols;
      (is_listed ? transpose_listed<T>
                 : transpose_block<T>)(args, {row, col, std::min(rows, args.rows - row),
                                              std::min(cols, args.cols - col)});
    });
  });
}

}  // namespace nearhop::cpu
