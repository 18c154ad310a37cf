// A float32 matrix with a row for each node, in memory or in a file.
//
// A file holds panels of a few columns, one after another. A slice of columns is then one panel,
// and a block of rows is one run of each.
#pragma once

#include <nearhop/engine/tensor.h>

#include <filesystem>
#include <memory>

namespace nearhop {

/// A shared handle. Threads may read it, and write different rows of it, at once.
class TallMatrix {
 public:
  TallMatrix() = default;
  explicit TallMatrix(Tensor values);

  /// A file of zeros, which is removed with the last handle unless it is kept.
  static TallMatrix create(const std::filesystem::path& path, const Shape& shape,
                           std::int64_t panel_cols);
  /// One that was kept, for reading.
  static TallMatrix open(const std::filesystem::path& path, const Shape& shape,
                         std::int64_t panel_cols);

  bool defined() const { return data_ != nullptr; }
  const Shape& shape() const;
  /// Undefined for a file.
  const Tensor& values() const;
  /// Empty, and 0, in memory.
  std::filesystem::path path() const;
  std::int64_t panel_cols() const;

  /// In memory this is a view, and must not be written.
  Tensor rows(std::int64_t begin, std::int64_t end) const;
  /// For the rectangle that begins at (row, col), and has the size of `part`.
  void read(std::int64_t row, std::int64_t col, Tensor part) const;
  /// The same, but the rectangle must hold whole panels.
  void write(std::int64_t row, std::int64_t col, const Tensor& part) const;

  /// Syncs and renames the file, which then outlives its handles and is never written again.
  void keep_as(const std::filesystem::path& path) const;

  /// Another matrix with the same memory or file. This one's watchers do not see it.
  TallMatrix alias() const;
  /// Whether nobody else has a use for these values.
  bool may_overwrite() const;

  /// Does not count as a use.
  class Watcher;

 private:
  struct Data;

  std::shared_ptr<Data> data_;
};

class TallMatrix::Watcher {
 public:
  explicit Watcher(const TallMatrix& matrix) : data_(matrix.data_) {}

  /// Undefined once the last handle is gone.
  TallMatrix get() const {
    TallMatrix matrix;
    matrix.data_ = data_.lock();
    return matrix;
  }

 private:
  std::weak_ptr<Data> data_;
};

}  // namespace nearhop
