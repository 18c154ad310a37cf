// The very sparse product, as an ordinary one between the rows that take part.
#include <nearhop/engine/check.h>
#include <nearhop/engine/dispatch.h>
#include <nearhop/engine/foreign.h>
#include <nearhop/graph/permutation.h>
#include <nearhop/ops/blas/arrange.h>
#include <nearhop/ops/blas/kernels.h>
#include <nearhop/ops/blas/narrow.h>
#include <nearhop/ops/blas/product.h>
#include <nearhop/ops/blas/rules.h>
#include <nearhop/ops/blas/staging.h>

#include <cstdlib>

namespace nearhop::blas {
namespace {

// A matrix without its empty rows, and perhaps without its empty columns.
struct Occupied {
  Graph pattern;
  Tensor rows;  // the number of each that is left; undefined if all are
  Tensor cols;
};

Occupied occupied_part(const Coordinates& entries, const Extents& shape, bool drops_cols) {
  const auto renumber = [](const Tensor& indices, std::int64_t& count) -> DistinctIndices {
    DistinctIndices distinct =
        NEARHOP_RUN(distinct_indices, Context::current(indices.device()), indices, count);
    if (distinct.values.numel() == std::exchange(count, distinct.values.numel()))
      return {{}, indices};
    return distinct;
  };
  NodeCounts counts(shape[1], shape[0]);
  const DistinctIndices rows = renumber(entries.rows, counts.num_dst);
  const DistinctIndices cols =
      drops_cols ? renumber(entries.cols, counts.num_src) : DistinctIndices{{}, entries.cols};
  const auto [structure, order] = sort_edges(cols.ranks, rows.ranks, counts);
  return {Graph(structure, {}, order), rows.values, cols.values};
}

// The occupied part of `a`, and the matrix that has its values.
std::pair<Occupied, Sparse> occupied_matrix(std::string_view where, const Sparse& a, DType dtype,
                                            bool drops_cols) {
  if (!a.is_prepared()) {
    const Occupied part = occupied_part(coordinates_of(where, "a", a), a.shape(), drops_cols);
    const Tensor values = permute(a.values().detach(), part.pattern.edge_order());
    return {part, with_csr_values(part.pattern, values, dtype)};
  }
  const Structure& whole = a.graph().structure();
  const Occupied& part = whole.memo().get("occupied", drops_cols ? 1 : 0, [&] {
    return occupied_part({expand_offsets(whole.offsets()), whole.src()}, a.shape(), drops_cols);
  });
  // The renumbering keeps CSR order.
  const auto weighted = [&](const Graph& graph) {
    return Graph(part.pattern.shared_structure(), graph.to(dtype).csr_weight());
  };
  const auto& imaginary = a.imaginary();
  return {part,
          imaginary ? Sparse(weighted(a.graph()), weighted(*imaginary)) : weighted(a.graph())};
}

Extents check_spmm_coo(Rules& rules, const Sparse& a, const Dense& b,
                       const SpmmCooOptions& options) {
  rules.check("a", a);
  rules.check("b", b);
  if (b.dtype() != DType::kInt8) rules.require_value_type("b, unless it is int8,", b.dtype());
  rules.require_factor_type("a", a, "b", b.dtype());
  const Extents shape = rules.product_shape(a.shape(), Trans::kNone, b.shape(), options.trans_b);
  if (const Tensor& scale = options.scale; scale.defined() && b.dtype() == DType::kInt8) {
    rules.check_tensor("scale", scale);
    require(scale.shape() == Shape{shape[1]} && is_floating(scale.dtype()), rules.where(),
            "scale must be a real vector with a value for each of {} columns, found {}", shape[1],
            scale.spec());
  }
  return shape;
}

Product coo_product(const Sparse& a, bool is_kept, const Tensor& b, const SpmmCooOptions& options,
                    double beta) {
  const bool is_scaled = b.dtype() == DType::kInt8 && options.scale.defined();
  return {.a = a,
          .is_kept = is_kept,
          .b = b,
          .alpha = 1,
          .beta = beta,
          .conjugates_b = options.trans_b == Trans::kConjugateTranspose,
          .scale = is_scaled ? options.scale.detach().to(DType::kFloat32).contiguous() : Tensor()};
}

// Adds the product to `out`, or with a beta of 0 writes its occupied rows there.
void add_occupied_rows(const Rules& rules, const Sparse& a, const Dense& b,
                       const SpmmCooOptions& options, double beta, Dense& out) {
  const Dense x = oriented(b, options.trans_b);
  const auto [part, matrix] =
      occupied_matrix(rules.where(), a, sum_type(b.dtype()), /*drops_cols=*/!x.is_row_major());
  coo_product(matrix, a.is_prepared(), row_major(x, part.cols), options, beta)
      .write_in_place(a, out, part.rows);
}

// Where few rows will be written, the system's own zero pages cost nothing for the others.
Tensor zeros_for(const Sparse& a, const TensorSpec& spec) {
  constexpr std::int64_t kRowsPerEntry = 16;  // a page fault costs about as much as clearing these
  if (!a.device().is_cpu() || a.rows() <= kRowsPerEntry * a.num_entries() ||
      spec.shape.numel() == 0) {
    return Tensor::zeros(spec, a.device());
  }
  const std::shared_ptr<void> memory(std::calloc(spec.shape.numel(), size_of(spec.dtype)),
                                     std::free);
  require<OutOfMemory>(memory != nullptr, "blas.spmm_coo", "there is no room for a {}", spec);
  return borrow_for_writing({}, memory.get(), spec, spec.shape.cols(), memory);
}

}  // namespace

Dense spmm_coo(const Sparse& a, const Dense& b, Dense out, const SpmmCooOptions& options) {
  Rules rules("blas.spmm_coo");
  rules.check_result("out", out, check_spmm_coo(rules, a, b, options), options.dtype, b.dtype());
  add_occupied_rows(rules, a, b, options, 1, out);
  return out;
}

Tensor spmm_coo(const Sparse& a, const Dense& b, const SpmmCooOptions& options) {
  Rules rules("blas.spmm_coo");
  const Shape shape(check_spmm_coo(rules, a, b, options));
  DType dtype = b.dtype() == DType::kInt8 ? DType::kFloat32 : b.dtype();
  if (!a.is_prepared() && !is_complex(dtype)) dtype = a.values().dtype();
  dtype = options.dtype.value_or(dtype);
  rules.require_result_type("dtype", dtype, b.dtype());
  // With an entry for each row there is little to leave out, and finding it would take a sort.
  if (const Dense x = oriented(b, options.trans_b);
      a.num_entries() >= a.rows() && x.is_row_major()) {
    if (auto product = narrow_product(a, x)) return *product;
    Tensor whole = Tensor::empty({shape, dtype}, b.device());
    const Sparse matrix = arranged(rules.where(), "a", a, sum_type(b.dtype()), RowOrder::kAny);
    coo_product(matrix, a.is_prepared(), x.stored, options, 0).write(whole);
    return whole;
  }
  Dense out = zeros_for(a, {shape, dtype});
  add_occupied_rows(rules, a, b, options, 0, out);
  return out.stored;
}

}  // namespace nearhop::blas
