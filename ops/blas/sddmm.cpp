// The sampled product. A complex one is two real ones, each over the interleaved parts of b's
// columns and a rearranged copy of a's rows.
#include <nearhop/engine/check.h>
#include <nearhop/engine/dispatch.h>
#include <nearhop/engine/interrupt.h>
#include <nearhop/graph/permutation.h>
#include <nearhop/ops/blas/arrange.h>
#include <nearhop/ops/blas/kernels.h>
#include <nearhop/ops/blas/rules.h>
#include <nearhop/ops/blas/staging.h>
#include <nearhop/ops/matmul/kernels.h>
#include <nearhop/ops/sddmm/kernels.h>

#include <array>

namespace nearhop::blas {
namespace {

// Rows and columns. It stays in the shared cache between being written and being sampled.
Shape tile_shape(Device device, std::int64_t cols) {
  const std::int64_t side = device.is_cpu() ? 1 << 10 : 1 << 11;
  const std::int64_t width = std::clamp<std::int64_t>(cols, 1, 4 * side);
  return {side * side / width, width};
}

// What a cell of the dense product costs, and what it saves an entry, are both linear in the depth.
// The CPU's constants are nanoseconds, measured in float32 on Zen 3. A GPU's is only an estimate,
// from its ratio of arithmetic to bandwidth.
bool dense_is_faster(const Sparse& c, const Dense& left, const Dense& right) {
  const auto depth = static_cast<double>(left.cols() * (is_complex(left.dtype()) ? 2 : 1));
  // The dense kernel pads thin matrices.
  const double cells = static_cast<double>(round_up(left.rows(), 6)) *
                       static_cast<double>(round_up(right.rows(), 8));
  const double per_cell = 0.6 + (c.device().is_cpu() ? 0.025 : 0.005) * depth;
  return cells * per_cell < static_cast<double>(c.num_entries()) * (0.8 + 0.07 * depth);
}

// Rows [begin, begin + count) of a matrix, in its own order.
MatrixRef rows_from(const Dense& x, std::int64_t begin, std::int64_t count) {
  return x.stored.narrow(x.is_row_major() ? 0 : 1, begin, count).matrix();
}

// The product's entry [i, j] is the dot product of rows i of `left` and j of `right`.
struct Factors {
  Dense left;
  Dense right;
  bool conjugates_left = false;
  bool conjugates_right = false;
};

void sample_tiles(const Structure& pattern, const Factors& factors, Tensor& out) {
  const auto& [left, right, conjugates_left, conjugates_right] = factors;
  const Context context = Context::current(out.device());
  const Shape most = tile_shape(out.device(), right.rows());
  Tensor tile =
      Tensor::empty({most.with(0, std::min(most[0], left.rows())), out.dtype()}, out.device());
  for (std::int64_t row = 0; row < left.rows(); row += most[0]) {
    for (std::int64_t col = 0; col < right.rows(); col += most[1]) {
      const std::int64_t rows = std::min(most[0], left.rows() - row);
      const std::int64_t cols = std::min(most[1], right.rows() - col);
      const MatmulArgs product{.dtype = left.dtype(),
                               .m = rows,
                               .n = cols,
                               .k = left.cols(),
                               .a = rows_from(left, row, rows),
                               .trans_a = !left.is_row_major(),
                               .b = rows_from(right, col, cols),
                               .trans_b = right.is_row_major(),
                               .epilogue = {},
                               .out = tile.mutable_matrix(),
                               .out_dtype = out.dtype()};
      NEARHOP_RUN(matmul, context, product);
      NEARHOP_RUN(
          sample_tile, context,
          {out.dtype(), &pattern, row, col, rows, cols, tile.matrix(), out.mutable_matrix().data});
    }
  }
}

class Sampler {
 public:
  Sampler(const Graph& pattern, bool is_dense) : pattern_(pattern.sorted()), is_dense_(is_dense) {}

  // Of real factors. `out` is contiguous, and has the type of the sums.
  void write(const Factors& factors, Tensor& out) const {
    if (is_dense_) return sample_tiles(pattern_.structure(), factors, out);
    const Tensor x_dst = row_major(factors.left);
    const Tensor x_src = row_major(factors.right);
    NEARHOP_RUN(sddmm, Context::current(out.device()),
                {.dtype = x_src.dtype(),
                 .graph = &pattern_,
                 .op = EdgeOp::kDot,
                 .x_src = rows_of(x_src),
                 .x_dst = rows_of(x_dst),
                 .out = mutable_rows_of(out)});
  }

  // The products in CSR order, or their conjugates if the right factor is conjugated.
  Tensor products(const Factors& factors) const {
    const std::int64_t count = pattern_.num_edges();
    const DType dtype = sum_type(factors.left.dtype());
    if (!is_complex(factors.left.dtype())) {
      Tensor out = Tensor::empty({{count}, dtype}, pattern_.device());
      write(factors, out);
      return out;
    }
    // Seen as real vectors, the parts of w b are the dot products of conj(w) and i conj(w) with b.
    const bool is_conjugate = factors.conjugates_left != factors.conjugates_right;
    const Tensor left = row_major(factors.left);
    const Tensor right = as_real(row_major(factors.right));
    const Tensor parts = Tensor::empty({{2, count}, dtype}, pattern_.device());
    Tensor turned = Tensor::empty(left.spec(), left.device());
    for (const int part : {0, 1}) {
      Terms terms{.sign = is_conjugate ? 1.0 : -1.0, .conjugates = !is_conjugate};
      (part == 0 ? terms.first : terms.second) = left;
      update(terms, 1, 0, turned);
      Tensor out = parts.narrow(0, part, 1).view({count});
      write({as_real(turned), right}, out);
    }
    return interleave(parts);
  }

 private:
  Graph pattern_;
  bool is_dense_;
};

// A copy of a prepared matrix's values in CSR order, as `dtype`.
Tensor csr_values(const Sparse& c, DType dtype) {
  const std::int64_t count = c.num_entries();
  const Tensor parts =
      Tensor::zeros({{is_complex(dtype) ? 2 : 1, count}, sum_type(dtype)}, c.device());
  const auto put = [&](int part, const Graph& graph) {
    Tensor row = parts.narrow(0, part, 1).view({count});
    row.copy_from(graph.is_weighted() ? graph.csr_weight()
                                      : Tensor::full(row.spec(), 1, c.device()));
  };
  put(0, c.graph());
  if (const auto& imaginary = c.imaginary()) put(1, *imaginary);
  return is_complex(dtype) ? interleave(parts) : parts.view({count});
}

void check_sddmm(Rules& rules, const Dense& a, const Dense& b, const Sparse& c,
                 const SddmmOptions& options) {
  rules.check("a", a);
  rules.check("b", b);
  rules.check("c", c);
  rules.require_value_type("a", a.dtype());
  require(a.dtype() == b.dtype(), rules.where(), "a and b must have one type, found {} and {}",
          a.dtype(), b.dtype());
  rules.require_shape("c", c.shape(),
                      rules.product_shape(a.shape(), options.trans_a, b.shape(), options.trans_b));
  if (c.is_prepared()) {
    require(!c.imaginary() || is_complex(a.dtype()), rules.where(),
            "c is complex, but a and b are {}; convert them", a.dtype());
  } else {
    rules.require_result_type("c", c.values().dtype(), a.dtype());
    rules.require_writable("c", c.values());
  }
}

}  // namespace

SddmmAlgorithm parse_sddmm_algorithm(std::string_view name) {
  static constexpr std::array<std::string_view, 3> kNames{"auto", "sampled", "dense"};
  return parse_enum<SddmmAlgorithm>("blas.sddmm: algorithm", kNames, name);
}

Sparse sddmm(const Dense& a, const Dense& b, const Sparse& c, const SddmmOptions& options) {
  Rules rules("blas.sddmm");
  check_sddmm(rules, a, b, c, options);
  Factors factors{oriented(a, options.trans_a), oriented(b, options.trans_b).transposed(),
                  options.trans_a == Trans::kConjugateTranspose,
                  options.trans_b == Trans::kConjugateTranspose};
  Scalar alpha = rules.settle("alpha", options.alpha, a.dtype());
  const Scalar beta = rules.settle("beta", options.beta, a.dtype());
  if (alpha.is(0) && beta.is(1)) return c;
  if (factors.left.cols() == 0 || c.num_entries() == 0) alpha = 0;

  const DType dtype = product_type(a.dtype());
  Tensor values = c.values();
  if (c.is_prepared()) {
    values =
        beta.is(0) ? Tensor::empty({{c.num_entries()}, dtype}, c.device()) : csr_values(c, dtype);
  }
  const auto finish = [&](const Tensor& products, bool conjugates) {
    const Uninterruptible whole_write;
    update({.first = products, .conjugates = conjugates}, alpha, beta, values);
  };
  if (alpha.is(0)) {
    finish({}, false);
  } else {
    // The arrays of CSC are those of the transpose in CSR.
    const bool is_turned = c.format() == Format::kCsc;
    if (is_turned) {
      factors = {factors.right, factors.left, factors.conjugates_right, factors.conjugates_left};
    }
    const std::int64_t cols = factors.right.rows();
    const bool is_dense = options.algorithm == SddmmAlgorithm::kAuto
                              ? dense_is_faster(c, factors.left, factors.right)
                              : options.algorithm == SddmmAlgorithm::kDense;
    const bool cuts_rows = is_dense && tile_shape(c.device(), cols)[1] < cols;
    const Graph pattern = pattern_of(rules.where(), "c", is_turned ? c.transposed() : c,
                                     cuts_rows ? RowOrder::kSorted : RowOrder::kAny);
    const Sampler sampler(pattern, is_dense);
    const Tensor order = c.is_prepared() ? Tensor() : pattern.edge_order();
    if (alpha.is(1) && beta.is(0) && !order.defined() && values.dtype() == sum_type(dtype) &&
        values.is_contiguous() && !overlaps(values, a.stored) && !overlaps(values, b.stored) &&
        !overlaps(values, pattern.structure().src()) &&
        !overlaps(values, pattern.structure().offsets())) {
      const Uninterruptible whole_write;
      sampler.write(factors, values);
    } else {
      finish(unpermute(sampler.products(factors), order), factors.conjugates_right);
    }
  }
  return c.is_prepared() ? with_csr_values(c.graph(), values, sum_type(dtype)) : c;
}

}  // namespace nearhop::blas
