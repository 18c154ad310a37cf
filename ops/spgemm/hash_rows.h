// Internal: the accumulator for rows that are thinly spread over many columns. Its time and memory
// follow the row's products alone.
#pragma once

#include <nearhop/ops/spgemm/factors.h>
#include <nearhop/ops/spgemm/numbering.h>

namespace nearhop::cpu {

template <class T>
class HashRows {
 public:
  HashRows(const Context& context, const Factors<T>& factors)
      : factors_(factors), columns_(context), sums_(context) {}

  /// `most` bounds the size of the row.
  std::int64_t count(std::int64_t dst, std::int64_t most) {
    columns_.reset(most);
    for (const NodeId middle : factors_.a.row(dst)) {
      for (const NodeId column : factors_.b.row(middle)) columns_.add(column);
    }
    return columns_.size();
  }

  std::int64_t write(std::int64_t dst, std::int64_t most, Entries<T> out) {
    if (out.weight != nullptr) {
      add_products(dst, most);
    } else {
      count(dst, most);
    }
    std::int64_t size = 0;
    for (const auto [column, number] : columns_.sort()) {
      if (out.weight != nullptr) out.weight[size] = sums_[number];
      out.src[size++] = column;
    }
    return size;
  }

 private:
  void add_products(std::int64_t dst, std::int64_t most) {
    columns_.reset(most);
    T* const sums = sums_.reserve(most);
    std::fill_n(sums, most, T{0});
    for (std::int64_t e = factors_.a.offsets[dst]; e < factors_.a.offsets[dst + 1]; ++e) {
      factors_.expand(e, [&](NodeId column, T product) { sums[columns_.add(column)] += product; });
    }
  }

  Factors<T> factors_;
  Numbering columns_;
  Scratch<T> sums_;
};

}  // namespace nearhop::cpu
