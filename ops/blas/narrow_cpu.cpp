// With a few columns, any pass that checks or arranges the entries costs as much as the product. So
// there is one pass, which checks each index as it reads it. CSR gathers. CSC and COO scatter, each
// part of their entries into sums of its own; the parts depend on the sizes alone.
#include <nearhop/engine/parallel.h>
#include <nearhop/ops/blas/narrow.h>

#include <array>
#include <atomic>

namespace nearhop::blas {
namespace {

constexpr std::int64_t kColsPerPass = 4;
constexpr std::int64_t kMostNarrowCols = 2 * kColsPerPass;
// Rows and entries: some microseconds.
constexpr std::int64_t kWorkPerPart = 1 << 14;
constexpr std::int64_t kMostScatteredParts = 8;

constexpr bool is_below(std::int64_t index, std::int64_t limit) {
  return static_cast<std::uint64_t>(index) < static_cast<std::uint64_t>(limit);
}

// Each loop takes kCols columns through a range of the compressed axis, or of COO's entries, and
// returns false at a wrong index.
template <class T, class Index>
struct NarrowPass {
  bool is_run(std::int64_t begin, std::int64_t end) const {
    return is_below(end, num_entries + 1) && begin <= end;
  }

  template <int kCols>
  static bool gather(NarrowPass p, std::int64_t row, std::int64_t end) {
    for (std::int64_t e = p.row_index[row]; row < end; ++row) {
      const std::int64_t stop = p.row_index[row + 1];
      if (!p.is_run(e, stop)) return false;
      std::array<T, kCols> sums{};
      for (; e < stop; ++e) {
        const std::int64_t col = p.col_index[e];
        if (!is_below(col, p.num_cols)) return false;
        for (int j = 0; j < kCols; ++j) sums[j] += p.values[e] * p.b[col * p.b_ld + j];
      }
      for (int j = 0; j < kCols; ++j) p.out[row * p.out_ld + j] = sums[j];
    }
    return true;
  }

  template <int kCols>
  static bool scatter_columns(NarrowPass p, std::int64_t col, std::int64_t end) {
    for (std::int64_t e = p.col_index[col]; col < end; ++col) {
      const std::int64_t stop = p.col_index[col + 1];
      if (!p.is_run(e, stop)) return false;
      for (const auto factors = p.row_of_b<kCols>(col); e < stop; ++e) {
        if (!p.add(e, factors)) return false;
      }
    }
    return true;
  }

  template <int kCols>
  static bool scatter_entries(NarrowPass p, std::int64_t e, std::int64_t end) {
    for (; e < end; ++e) {
      const std::int64_t col = p.col_index[e];
      if (!is_below(col, p.num_cols) || !p.add(e, p.row_of_b<kCols>(col))) return false;
    }
    return true;
  }

  template <int kCols>
  std::array<T, kCols> row_of_b(std::int64_t row) const {
    std::array<T, kCols> factors;
    for (int j = 0; j < kCols; ++j) factors[j] = b[row * b_ld + j];
    return factors;
  }

  template <std::size_t kCols>
  bool add(std::int64_t e, const std::array<T, kCols>& factors) const {
    const std::int64_t row = row_index[e];
    if (!is_below(row, num_rows)) return false;
    const T value = values[e];
    for (std::size_t j = 0; j < kCols; ++j) out[row * out_ld + j] += value * factors[j];
    return true;
  }

  template <int kCols>
  static auto loop_for(Format format) {
    if (format == Format::kCsr) return &gather<kCols>;
    return format == Format::kCsc ? &scatter_columns<kCols> : &scatter_entries<kCols>;
  }

  bool run(Format format, std::int64_t begin, std::int64_t end) {
    const std::array loops{loop_for<1>(format), loop_for<2>(format), loop_for<3>(format),
                           loop_for<kColsPerPass>(format)};
    for (std::int64_t left = out_ld;;
         left -= kColsPerPass, b += kColsPerPass, out += kColsPerPass) {
      if (!loops[std::min(left, kColsPerPass) - 1](*this, begin, end)) return false;
      if (left <= kColsPerPass) return true;
    }
  }

  const Index* row_index;
  const Index* col_index;
  const T* values;
  std::int64_t num_rows;
  std::int64_t num_cols;
  std::int64_t num_entries;
  const T* b;
  std::int64_t b_ld;
  T* out;
  std::int64_t out_ld;  // and so its columns
};

// Where `parts` ranges of about equal work begin, and the last ends. None if offsets are wrong.
template <class Index>
std::vector<std::int64_t> cut_offsets(std::span<const Index> offsets, std::int64_t num_entries,
                                      std::int64_t parts) {
  if (offsets.front() != 0 || offsets.back() != num_entries) return {};
  const std::int64_t last = std::ssize(offsets) - 1;
  std::vector<std::int64_t> cuts(parts + 1, last);
  std::int64_t low = cuts[0] = 0;
  for (std::int64_t part = 1; part < parts; ++part) {
    // Not std::partition_point, which may not be given offsets that fall.
    const std::int64_t work = (num_entries + last) / parts * part;
    for (std::int64_t high = last; low < high;) {
      const std::int64_t middle = (low + high) / 2;
      if (offsets[middle] < work - middle) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    if (offsets[low] < 0) return {};
    cuts[part] = low;
  }
  return cuts;
}

template <class T, class Index>
std::optional<Tensor> narrow_typed(const Sparse& a, const Tensor& b) {
  const Format format = a.format();
  const bool gathers = format == Format::kCsr;
  const std::int64_t count = a.num_entries();
  const std::int64_t size = a.rows() * b.cols();
  const std::int64_t work = count + (gathers ? a.rows() : 0);
  // A part that scatters must repay its sums.
  const std::int64_t parts =
      gathers
          ? ceil_div(work, kWorkPerPart)
          : std::clamp<std::int64_t>(count / std::max(size, kWorkPerPart), 1, kMostScatteredParts);
  std::vector<std::int64_t> cuts;
  if (format == Format::kCoo) {
    for (std::int64_t part = 0; part <= parts; ++part) cuts.push_back(count * part / parts);
  } else {
    const Tensor& offsets = gathers ? a.row_index() : a.col_index();
    cuts = cut_offsets(std::span(offsets.data<Index>(), offsets.numel()), count, parts);
    if (cuts.empty()) return std::nullopt;
  }

  Tensor product = Tensor::empty({{a.rows(), b.cols()}, b.dtype()});
  T* const out = product.mutable_data<T>();
  const std::int64_t stride = round_up(size, kCacheLine);
  const auto others = Context::current().scratch<T>(gathers ? 0 : (parts - 1) * stride);
  const NarrowPass<T, Index> whole{a.row_index().data<Index>(),
                                   a.col_index().data<Index>(),
                                   a.values().data<T>(),
                                   a.rows(),
                                   a.cols(),
                                   count,
                                   b.matrix().row<T>(0),
                                   b.row_stride(),
                                   out,
                                   b.cols()};
  std::atomic<bool> is_sound = true;
  const auto worker = [&](TaskQueue& queue) {
    while (const auto part = queue.next()) {
      auto pass = whole;
      if (!gathers && *part > 0) pass.out = &others[(*part - 1) * stride];
      if (!gathers) std::fill_n(pass.out, size, T{});
      if (!pass.run(format, cuts[*part], cuts[*part + 1])) is_sound = false;
    }
  };
  run_workers(parts, std::cref(worker), std::max<std::int64_t>(work / kWorkPerPart, 1));
  if (!is_sound) return std::nullopt;
  if (others.size() == 0) return product;
  parallel_for(size, grain_for(1), [&](std::int64_t begin, std::int64_t end) {
    for (const T* sums = others.data(); sums != others.data() + others.size(); sums += stride) {
      for (std::int64_t i = begin; i < end; ++i) out[i] += sums[i];
    }
  });
  return product;
}

}  // namespace

std::optional<Tensor> narrow_product(const Sparse& a, const Dense& b) {
  const DType dtype = b.dtype();
  if (a.is_prepared() || !b.device().is_cpu() || !b.is_row_major() || b.cols() == 0 ||
      b.cols() > kMostNarrowCols || (dtype != DType::kFloat32 && dtype != DType::kFloat64) ||
      a.values().dtype() != dtype || a.num_entries() == 0 || a.rows() == 0 || a.cols() == 0 ||
      a.base() != 0 || a.row_index().dtype() != a.col_index().dtype() ||
      !a.row_index().is_contiguous() || !a.col_index().is_contiguous() ||
      !a.values().is_contiguous()) {
    return std::nullopt;
  }
  return dispatch_float(dtype, [&]<class T>() {
    return dispatch_index(a.row_index().dtype(),
                          [&]<class Index>() { return narrow_typed<T, Index>(a, b.stored); });
  });
}

}  // namespace nearhop::blas
