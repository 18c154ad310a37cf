// Internal: a rectangle of one of a product's matrices.
#pragma once

#include <nearhop/engine/tensor.h>

namespace nearhop::cpu {

struct Range {
  std::int64_t begin;
  std::int64_t size;
};

/// Some of a matrix's rows and columns, as it is stored.
struct Block {
  template <class T>
  const T* first() const {
    return whole.row<T>(rows.begin) + cols.begin;
  }

  DType dtype;
  MatrixRef whole;
  Range rows;
  Range cols;
};

}  // namespace nearhop::cpu
