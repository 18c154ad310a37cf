#include <nearhop/ops/rows/widening.h>

#include <array>
#include <vector>

namespace nearhop::cpu {
namespace {

constexpr std::int64_t kChunkFloats = 2048;

// Room for a chunk of an operand. Only a single row that is longer than that needs the heap.
class FloatCopy {
 public:
  FloatCopy(const Rows& like, bool is_needed)
      : long_row_(is_needed && like.cols > kChunkFloats ? like.cols : 0) {
    if (!is_needed) return;
    float* const memory = long_row_.empty() ? chunk_.data() : long_row_.data();
    const bool repeats = like.matrix.ld == 0;
    rows_ = {{memory, repeats ? 0 : like.cols}, like.cols, DType::kFloat32};
  }

  const MutableRows& rows() const { return rows_; }

  Rows widened(const Rows& x, std::int64_t count) const {
    if (!rows_.exists()) return x;
    const std::int64_t distinct = rows_.matrix.ld == 0 ? 1 : count;
    combine({DType::kFloat32, Combine::kCopy, distinct, rows_, x});
    return rows_;
  }

 private:
  alignas(kCacheLine) std::array<float, kChunkFloats> chunk_;
  std::vector<float> long_row_;
  MutableRows rows_{};
};

}  // namespace

void in_float32(const RowOperands& rows, bool reads_any_b,
                const std::function<void(const RowOperands&)>& kernel) {
  // The kernels write to these.  NOLINTBEGIN(misc-const-correctness)
  FloatCopy out(rows.out, is_low_precision(rows.out.dtype));
  FloatCopy a(rows.a, is_low_precision(rows.a.dtype));
  FloatCopy b(rows.b, is_low_precision(rows.b.dtype) && !reads_any_b);
  // NOLINTEND(misc-const-correctness)
  const std::int64_t widest =
      std::max({out.rows().cols, a.rows().cols, b.rows().cols, std::int64_t{1}});
  const std::int64_t step = std::max<std::int64_t>(kChunkFloats / widest, 1);
  for (std::int64_t begin = 0; begin < rows.count; begin += step) {
    const std::int64_t count = std::min(step, rows.count - begin);
    // Prefetching goes on across the chunks.
    const auto chunk = [&](auto whole) {
      if (whole.index != nullptr) whole.index_beyond += rows.count - begin - count;
      return whole.from(begin);
    };
    const MutableRows result = chunk(rows.out);
    kernel({count, out.rows().exists() ? out.rows() : result, a.widened(chunk(rows.a), count),
            b.widened(chunk(rows.b), count)});
    if (out.rows().exists()) combine({DType::kFloat32, Combine::kCopy, count, result, out.rows()});
  }
}

}  // namespace nearhop::cpu
