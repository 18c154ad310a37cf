// Internal: a matrix in a temporary file, which gives up any rectangle of itself cheaply.
//
// It is stored in panels a few columns wide. A block of rows is then one run of each panel, and a
// slice of columns is a few whole panels.
#pragma once

#include <nearhop/engine/file.h>
#include <nearhop/engine/tensor.h>

#include <filesystem>

namespace nearhop::executor {

class SpilledMatrix {
 public:
  /// Values pass through a buffer of `staging_bytes` on the CPU.
  SpilledMatrix(const std::filesystem::path& folder, const Shape& shape, DType dtype,
                std::int64_t staging_bytes);

  /// For the rectangle that begins at (row, col), and has the size of `part`.
  void read(std::int64_t row, std::int64_t col, const Tensor& part) const;
  void write(std::int64_t row, std::int64_t col, const Tensor& part) const;

 private:
  template <class Visit>
  void for_each_run(std::int64_t row, std::int64_t col, const Tensor& part,
                    const Visit& visit) const;
  void load(std::int64_t offset, Tensor& run) const;

  File file_;
  std::int64_t rows_;
  std::int64_t cols_;
  std::int64_t staging_bytes_;
};

/// The width of a panel. Slices that are multiples of it waste no reads.
inline constexpr std::int64_t kPanelCols = 8;

}  // namespace nearhop::executor
