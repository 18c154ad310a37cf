#include <nearhop/ops/decompose/kernels.h>
#include <nearhop/ops/simd/targets.h>

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nearhop/ops/decompose/cpu.cpp"
#include <hwy/foreach_target.h>

#include <nearhop/ops/simd/vector-inl.h>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {
namespace {

using Doubles = Tag<double>;
using Vector = hn::Vec<Doubles>;
constexpr std::int64_t kVector = kLanes<Doubles>;
// The vectors of a strip's row that are in hand at once, to hide the latency of each.
constexpr std::int64_t kChains = 4;

double dot(const double* a, const double* b, std::int64_t count) {
  const Doubles d;
  Vector sum = hn::Zero(d);
  for (std::int64_t col = 0; col < count; col += kVector) {
    sum = hn::MulAdd(hn::Load(d, a + col), hn::Load(d, b + col), sum);
  }
  return hn::GetLane(hn::SumOfLanes(d, sum));
}

// One pass over the rows from `first` on: subtracts v w^T + w v^T, and adds the product with u to
// `product`. A row is kept only from the vector that holds its diagonal.
void update_and_multiply(const PaddedSquare matrix, std::int64_t first, const double* v,
                         const double* w, const double* u, double* product) {
  const Doubles d;
  for (std::int64_t i = first; i < matrix.size; ++i) {
    double* const row = matrix.row(i);
    const Vector own_v = hn::Set(d, v[i]);
    const Vector own_w = hn::Set(d, w[i]);
    const Vector own_u = hn::Set(d, u[i]);
    const std::int64_t diagonal = i - i % kVector;
    Vector sum = hn::Zero(d);
    for (std::int64_t col = diagonal; col < matrix.size; col += kVector) {
      Vector entry = hn::NegMulAdd(own_v, hn::Load(d, w + col), hn::Load(d, row + col));
      entry = hn::NegMulAdd(own_w, hn::Load(d, v + col), entry);
      hn::Store(entry, d, row + col);
      sum = hn::MulAdd(entry, hn::Load(d, u + col), sum);
      if (col == diagonal) continue;
      hn::Store(hn::MulAdd(entry, own_u, hn::Load(d, product + col)), d, product + col);
    }
    product[i] += hn::GetLane(hn::SumOfLanes(d, sum));
  }
}

}  // namespace

// Each reflection reaches the later rows in the pass that finds the next one's product.
void tridiagonalize_kernel(const PaddedSquare& matrix, double negligible, double* diagonal,
                           double* off_diagonal, double* scratch) {
  const std::int64_t size = matrix.size;
  double* w = scratch;
  double* product = scratch + matrix.stride;
  const double* v = w;
  for (std::int64_t k = 0; k < size; ++k) {
    double* const u = matrix.row(k);
    const double own_v = v[k];
    const double own_w = w[k];
    for (std::int64_t j = k; j < size; ++j) u[j] -= own_v * w[j] + own_w * v[j];
    diagonal[k] = u[k];
    std::fill_n(u, k + 1, 0.0);
    if (k + 1 == size) return;

    const double length = std::sqrt(dot(u, u, size));
    const double scale =
        length > negligible ? 1 / std::sqrt(length * (length + std::abs(u[k + 1]))) : 0;
    off_diagonal[k] = -std::copysign(length, u[k + 1]);
    u[k + 1] -= off_diagonal[k];
    for (std::int64_t j = k + 1; j < size; ++j) u[j] *= scale;

    std::fill_n(product, size, 0.0);
    update_and_multiply(matrix, k + 1, v, w, u, product);
    const double half = dot(u, product, size) / 2;
    for (std::int64_t j = k + 1; j < size; ++j) product[j] -= half * u[j];
    std::swap(w, product);
    v = u;
  }
}

// Likewise, one pass applies a reflection and finds the dot products of the next.
void reflect_strip_kernel(const PaddedSquare& reflections, double* strip) {
  const Doubles d;
  const std::int64_t size = reflections.size;
  for (std::int64_t col = 0; col < kEigenStripCols; col += kChains * kVector) {
    Vector dots[kChains];
    Vector next_dots[kChains];
    for (Vector& sum : next_dots) sum = hn::Zero(d);
    for (std::int64_t k = 0; k < size; ++k) {
      const double* const u = reflections.row(std::max<std::int64_t>(k - 1, 0));
      const double* const next_u = reflections.row(k);
      NEARHOP_UNROLL
      for (std::int64_t c = 0; c < kChains; ++c) {
        dots[c] = next_dots[c];
        next_dots[c] = hn::Zero(d);
      }
      for (std::int64_t i = k; i < size; ++i) {
        const Vector own = hn::Set(d, u[i]);
        const Vector next_own = hn::Set(d, next_u[i]);
        NEARHOP_UNROLL
        for (std::int64_t c = 0; c < kChains; ++c) {
          double* const at = strip + i * kEigenStripCols + col + c * kVector;
          const Vector entry = hn::NegMulAdd(own, dots[c], hn::Load(d, at));
          hn::Store(entry, d, at);
          next_dots[c] = hn::MulAdd(next_own, entry, next_dots[c]);
        }
      }
    }
  }
}

void rotate_strip_kernel(std::span<const RotationRun> runs, const Rotation* rotations,
                         double* strip) {
  const Doubles d;
  for (std::int64_t col = 0; col < kEigenStripCols; col += kChains * kVector) {
    const Rotation* next = rotations;
    for (const auto [first, last] : runs) {
      double* row = strip + last * kEigenStripCols + col;
      Vector lower[kChains];
      NEARHOP_UNROLL
      for (std::int64_t c = 0; c < kChains; ++c) lower[c] = hn::Load(d, row + c * kVector);
      for (std::int64_t i = last; i > first; --i, ++next, row -= kEigenStripCols) {
        const Vector cos = hn::Set(d, next->cos);
        const Vector sin = hn::Set(d, next->sin);
        NEARHOP_UNROLL
        for (std::int64_t c = 0; c < kChains; ++c) {
          const Vector upper = hn::Load(d, row - kEigenStripCols + c * kVector);
          hn::Store(hn::MulAdd(cos, lower[c], hn::Mul(sin, upper)), d, row + c * kVector);
          lower[c] = hn::NegMulAdd(sin, lower[c], hn::Mul(cos, upper));
        }
      }
      NEARHOP_UNROLL
      for (std::int64_t c = 0; c < kChains; ++c) hn::Store(lower[c], d, row + c * kVector);
    }
  }
}

void eliminate_row_kernel(const PaddedSquare& matrix, std::int64_t index) {
  const std::int64_t size = matrix.size;
  double* HWY_RESTRICT const row = matrix.row(index);
  for (std::int64_t k = 0; k < index; ++k) {
    const double* HWY_RESTRICT const above = matrix.row(k);
    const double factor = above[index] / above[k];
    for (std::int64_t j = 0; j < k; ++j) row[j] -= factor * above[j];
    row[k] = -factor;
    for (std::int64_t j = index; j < size; ++j) row[j] -= factor * above[j];
  }
}

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nearhop::cpu {

HWY_EXPORT(tridiagonalize_kernel);
HWY_EXPORT(reflect_strip_kernel);
HWY_EXPORT(rotate_strip_kernel);
HWY_EXPORT(eliminate_row_kernel);

void tridiagonalize(const PaddedSquare& matrix, double negligible, double* diagonal,
                    double* off_diagonal, double* scratch) {
  HWY_DYNAMIC_DISPATCH(tridiagonalize_kernel)(matrix, negligible, diagonal, off_diagonal, scratch);
}

void reflect_strip(const PaddedSquare& reflections, double* strip) {
  HWY_DYNAMIC_DISPATCH(reflect_strip_kernel)(reflections, strip);
}

void rotate_strip(std::span<const RotationRun> runs, const Rotation* rotations, double* strip) {
  HWY_DYNAMIC_DISPATCH(rotate_strip_kernel)(runs, rotations, strip);
}

void eliminate_row(const PaddedSquare& matrix, std::int64_t index) {
  HWY_DYNAMIC_DISPATCH(eliminate_row_kernel)(matrix, index);
}

}  // namespace nearhop::cpu
#endif
