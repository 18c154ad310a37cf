// Internal: the loops of the symmetric decompositions. Arrays are aligned to a cache line.
#pragma once

#include <cstdint>
#include <span>

namespace nearhop::cpu {

/// Eigenvectors are worked on in strips of this many columns, each of which stays in one cache.
inline constexpr std::int64_t kEigenStripCols = 32;

/// Its rows are padded with zeros to `stride`, a multiple of kEigenStripCols.
struct PaddedSquare {
  double* values;
  std::int64_t size;
  std::int64_t stride;

  double* row(std::int64_t index) const { return values + index * stride; }
};

/// Takes a symmetric matrix, and leaves in row k the u of the k-th reflection, I - u u^T. A row
/// whose length is `negligible` is not reflected. `scratch` is two rows of zeros.
void tridiagonalize(const PaddedSquare& matrix, double negligible, double* diagonal,
                    double* off_diagonal, double* scratch);

/// Applies those reflections, in order, to a strip with a row for each of the matrix's.
void reflect_strip(const PaddedSquare& reflections, double* strip);

struct Rotation {
  double cos;
  double sin;
};
/// Rotates rows `last` - 1 and `last`, then the pair above, and so on up to row `first`.
struct RotationRun {
  std::int64_t first;
  std::int64_t last;
};
void rotate_strip(std::span<const RotationRun> runs, const Rotation* rotations, double* strip);

/// One row of the factorisation L D L^T, once the rows above it are done. The row is read from its
/// diagonal on. It is left with the row of L's inverse before its diagonal, and that of D L^T from
/// there on.
void eliminate_row(const PaddedSquare& matrix, std::int64_t index);

}  // namespace nearhop::cpu
