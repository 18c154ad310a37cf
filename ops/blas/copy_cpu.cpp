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
void copy_elements(const CopyMatrixArgs args, Block block) {
  const auto copy = [&](std::int64_t i, std::int64_t j) {
    std::memcpy(args.to.at<T>(block.row + i, block.col + j),
                args.from.at<T>(block.row + i, block.col + j), sizeof(T));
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

// A block has whole squares, or else is a thin strip at the matrix's edge.
template <class T>
void transpose_block(const CopyMatrixArgs& args, Block block) {
  constexpr std::int64_t kSide = kPerLine<T>;
  const bool is_listed = args.from.index != nullptr || args.to.index != nullptr;
  const std::int64_t rows = is_listed ? 0 : block.rows / kSide * kSide;
  const std::int64_t cols = block.cols / kSide * kSide;
  const std::int64_t from_ld = args.from.leading_step();
  const std::int64_t to_ld = args.to.leading_step();
  for (std::int64_t j = block.col; j < block.col + cols; j += kSide) {
    for (std::int64_t i = block.row; i < block.row + rows; i += kSide) {
      transpose_square(args.from.at<T>(i, j), from_ld, args.to.at<T>(i, j), to_ld);
    }
    copy_elements<T>(args, {block.row + rows, j, block.rows - rows, kSide});
  }
  copy_elements<T>(args, {block.row, block.col + cols, block.rows, block.cols - cols});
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
    const std::int64_t least_rows = std::min<std::int64_t>(args.rows, 256);
    const std::int64_t cols = std::min(args.cols, round_up(grain_for(least_rows), kPerLine<T>));
    const std::int64_t rows = round_up(grain_for(cols), kPerLine<T>);
    const std::int64_t across = ceil_div(args.cols, cols);
    parallel_for(ceil_div(args.rows, rows) * across, 1, [&](std::int64_t task, std::int64_t) {
      const std::int64_t row = task / across * rows;
      const std::int64_t col = task % across * cols;
      transpose_block<T>(
          args, {row, col, std::min(rows, args.rows - row), std::min(cols, args.cols - col)});
    });
  });
}

}  // namespace nearhop::cpu
