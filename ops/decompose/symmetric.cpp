// Eigenpairs come from Householder's reduction and the implicit QL method. Both are recorded, and
// applied to strips of the identity, which threads can share out without changing a bit.
#include <nearhop/engine/allocator.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/interrupt.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/ops/decompose/kernels.h>
#include <nearhop/ops/decompose/symmetric.h>

#include <cmath>
#include <numeric>

namespace nearhop {
namespace {

using cpu::kEigenStripCols;

// Rotations are applied once they would no longer fit in a core's cache beside a strip.
constexpr std::size_t kRotationsAtOnce = 1 << 15;
constexpr std::int64_t kMostRunsPerValue = 30;
// Of an entry that is dropped, relative to the diagonal next to it. float32 could not show it.
constexpr double kEigenPrecision = 0x1p-27;

class Square {
 public:
  explicit Square(const Tensor& upper)
      : size_(upper.rows()), stride_(round_up(size_, kEigenStripCols)), values_(size_ * stride_) {
    const auto* const given = upper.data<double>();
    std::ranges::fill(values_, 0);
    // The kernels read below the diagonal only within a vector of it.
    for (std::int64_t row = 0; row < size_; ++row) {
      for (std::int64_t col = row - row % kEigenStripCols; col < size_; ++col) {
        values_[row * stride_ + col] = given[std::min(row, col) * size_ + std::max(row, col)];
      }
    }
  }

  cpu::PaddedSquare view() const { return {values_.data(), size_, stride_}; }

  double norm() const {
    return std::sqrt(std::transform_reduce(values_.begin(), values_.end(), values_.begin(), 0.0));
  }

 private:
  std::int64_t size_;
  std::int64_t stride_;
  Buffer<double> values_;
};

// The rows of the identity, after the reflections and any rotations so far.
class Strips {
 public:
  explicit Strips(const cpu::PaddedSquare& reflections)
      : size_(reflections.size), values_(size_ * reflections.stride) {
    for_each([&](std::int64_t first_col, double* strip) {
      std::fill_n(strip, size_ * kEigenStripCols, 0.0);
      for (std::int64_t col = 0; col < std::min(kEigenStripCols, size_ - first_col); ++col) {
        strip[(first_col + col) * kEigenStripCols + col] = 1;
      }
      cpu::reflect_strip(reflections, strip);
    });
  }

  void rotate(std::span<const cpu::RotationRun> runs, const cpu::Rotation* rotations) const {
    for_each([&](std::int64_t, double* strip) { cpu::rotate_strip(runs, rotations, strip); });
  }

  Tensor rows(std::span<const std::int64_t> order) const {
    Tensor result = Tensor::empty({{size_, size_}, DType::kFloat64});
    auto* const out = result.mutable_data<double>();
    for_each([&](std::int64_t first_col, const double* strip) {
      for (std::int64_t row = 0; row < size_; ++row) {
        std::copy_n(strip + order[row] * kEigenStripCols,
                    std::min(kEigenStripCols, size_ - first_col), out + row * size_ + first_col);
      }
    });
    return result;
  }

 private:
  void for_each(const std::function<void(std::int64_t first_col, double* strip)>& body) const {
    const auto worker = [&](TaskQueue& queue) {
      while (const auto index = queue.next()) {
        body(*index * kEigenStripCols, &values_[*index * kEigenStripCols * size_]);
      }
    };
    run_workers(ceil_div(size_, kEigenStripCols), worker, std::max<std::int64_t>(size_ / 64, 1));
  }

  std::int64_t size_;
  Buffer<double> values_;
};

// One QL step with Wilkinson's shift, on a block whose entries beside the diagonal are not zero.
void chase_bulge(cpu::RotationRun block, std::vector<double>& diagonal, std::vector<double>& beside,
                 std::vector<cpu::Rotation>& rotations) {
  const auto [first, last] = block;
  const double slope = (diagonal[first + 1] - diagonal[first]) / (2 * beside[first]);
  double along = diagonal[last] - diagonal[first] +
                 beside[first] / (slope + std::copysign(std::hypot(slope, 1.0), slope));
  cpu::Rotation turn{1, 1};
  double moved = 0;
  for (std::int64_t i = last - 1; i >= first; --i) {
    const double bulge = turn.sin * beside[i];
    const double kept = turn.cos * beside[i];
    const double length = beside[i + 1] = std::sqrt(bulge * bulge + along * along);
    turn = length > 0 ? cpu::Rotation{along / length, bulge / length} : cpu::Rotation{1, 0};
    const double lower = diagonal[i + 1] - moved;
    const double mixed = (diagonal[i] - lower) * turn.sin + 2 * turn.cos * kept;
    moved = turn.sin * mixed;
    diagonal[i + 1] = lower + moved;
    along = turn.cos * mixed - kept;
    rotations.push_back(turn);
  }
  diagonal[first] -= moved;
  beside[first] = along;
  beside[last] = 0;
}

void diagonalize(std::vector<double>& diagonal, std::vector<double>& beside, double negligible,
                 const Strips& strips) {
  const std::int64_t size = std::ssize(diagonal);
  std::vector<cpu::RotationRun> runs;
  std::vector<cpu::Rotation> rotations;
  const auto couples = [&](std::int64_t i) {
    const double neighbors = std::abs(diagonal[i]) + std::abs(diagonal[i + 1]);
    return std::abs(beside[i]) > std::max(negligible, kEigenPrecision * neighbors);
  };
  std::int64_t runs_left = kMostRunsPerValue * size;
  for (std::int64_t first = 0; first < size;) {
    std::int64_t last = first;
    while (last + 1 < size && couples(last)) ++last;
    if (last == first) {
      ++first;
    } else {
      require<Error>(runs_left-- > 0, "eigenpairs", "the decomposition did not converge");
      chase_bulge(runs.emplace_back(cpu::RotationRun{first, last}), diagonal, beside, rotations);
    }
    if (first < size && rotations.size() < kRotationsAtOnce) continue;
    check_interrupt();
    strips.rotate(runs, rotations.data());
    runs.clear();
    rotations.clear();
  }
}

}  // namespace

Eigenpairs eigenpairs(const Tensor& symmetric) {
  const std::int64_t size = symmetric.rows();
  const Square square(symmetric);
  const double negligible = 0x1p-54 * square.norm();
  require<Error>(std::isfinite(negligible), "eigenpairs", "the matrix is not finite");
  std::vector<double> diagonal(size);
  std::vector<double> beside(size);
  const Buffer<double> scratch(2 * square.view().stride);
  std::ranges::fill(scratch, 0);
  cpu::tridiagonalize(square.view(), negligible, diagonal.data(), beside.data(), scratch.data());
  const Strips strips(square.view());
  diagonalize(diagonal, beside, negligible, strips);

  std::vector<std::int64_t> order(size);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::int64_t i) { return std::pair(-diagonal[i], i); });
  std::ranges::sort(diagonal, std::greater());
  return {std::move(diagonal), strips.rows(order)};
}

std::optional<Tensor> inverse_cholesky(const Tensor& gram, double most_growth) {
  const std::int64_t size = gram.rows();
  const Square square(gram);
  const cpu::PaddedSquare matrix = square.view();
  std::vector<double> squares(size);
  Tensor result = Tensor::zeros({{size, size}, DType::kFloat64});
  auto* const out = result.mutable_data<double>();
  for (std::int64_t i = 0; i < size; ++i) {
    const double* const row = matrix.row(i);
    double terms = squares[i] = row[i];
    cpu::eliminate_row(matrix, i);
    for (std::int64_t j = 0; j < i; ++j) terms += row[j] * row[j] * squares[j];
    if (!(row[i] * most_growth > terms)) return {};
    const double scale = out[i * size + i] = 1 / std::sqrt(row[i]);
    for (std::int64_t j = 0; j < i; ++j) out[i * size + j] = row[j] * scale;
  }
  return result;
}

}  // namespace nearhop
