// Internal: NumPy's .npy format, versions 1 to 3, for arrays of real numbers or strings.
#pragma once

#include <nearhop/engine/tensor.h>

#include <functional>
#include <string>
#include <vector>

namespace nearhop {

/// Fills a buffer with the next bytes of a stream, or throws.
using ReadBytes = std::function<void(void* buffer, std::int64_t bytes)>;

struct NpyHeader {
  std::string type;  // such as "f4"
  bool big_endian = false;
  bool fortran_order = false;
  Shape shape;
};

/// Reads an array from a stream of `size` bytes, in row-major order whatever its own. A type that
/// tensors lack is widened. Throws InvalidArgument, naming `where`, for anything else.
Tensor read_npy(std::string_view where, std::int64_t size, const ReadBytes& read);

/// The same a few rows at a time, and also for a vector of strings.
class NpyRows {
 public:
  NpyRows(std::string where, std::int64_t size, ReadBytes read);

  const Shape& shape() const { return header_.shape; }
  /// If so, each block of rows is read as a piece of each column in turn.
  bool is_column_major() const { return header_.fortran_order && shape().cols() > 1; }
  /// The room for each string. 0 for numbers.
  std::int64_t text_bytes() const;

  Tensor next_numbers(std::int64_t rows) const;
  /// As UTF-8.
  std::vector<std::string> next_strings(std::int64_t count) const;

 private:
  std::string where_;
  ReadBytes read_;
  NpyHeader header_;
};

/// What goes before the elements of a row-major array.
std::string npy_header(const TensorSpec& spec);
/// For a little-endian `type` such as "U12".
std::string npy_header(std::string_view type, const Shape& shape);

}  // namespace nearhop
