// The files of scipy.sparse.save_npz.
#include <nearhop/datasets/matrix_files.h>
#include <nearhop/datasets/npz_arrays.h>
#include <nearhop/engine/check.h>

namespace nearhop {

Graph read_scipy_matrix(const NpzReader& file, const std::string& prefix, bool keep_float64) {
  const auto part = [&](const char* suffix) {
    return NamedArray{prefix + suffix, file.read(prefix + suffix)};
  };
  const std::string format =
      file.contains(prefix + "format") ? file.read_text(prefix + "format") : "csr";
  require(format == "csr" || format == "csc" || format == "coo", prefix + "format",
          "expected csr, csc or coo, found {:?}; save a.tocsr()", format);
  const auto shape = whole_numbers(part("shape")).to_vector<std::int64_t>();
  require(shape.size() == 2, prefix + "shape", "expected 2 numbers, found {}", shape.size());
  const NamedArray data = part("data");
  Tensor values = finite_floats(data);
  const DType dtype = data.values.dtype();
  if (keep_float64 &&
      (dtype == DType::kFloat64 || dtype == DType::kInt64 || dtype == DType::kInt32))
    values = data.values.to(DType::kFloat64);
  // Features may well have more columns than entries, and take no memory for them.
  if (prefix != "attr_") {
    require(std::min(shape[0], shape[1]) >= 0, prefix + "shape", "it must not be negative");
    check_declared_nodes(file.path(), std::max(shape[0], shape[1]), values.numel());
  }

  if (format == "coo") {
    const Tensor rows = whole_numbers(part("row"));
    const Tensor columns = whole_numbers(part("col"));
    return build_from(prefix + "*", [&] {
      return Graph::from_edges(columns, rows, NodeCounts(shape[1], shape[0]), values);
    });
  }
  const int major = format == "csr" ? 0 : 1;
  const Tensor offsets = whole_numbers(part("indptr"));
  require(offsets.numel() - 1 == shape[major], prefix + "indptr",
          "it has {} entries, but {}shape says {} {}", offsets.numel(), prefix, shape[major],
          major == 0 ? "rows" : "columns");
  const Tensor indices = whole_numbers(part("indices"));
  const Graph graph = build_from(
      prefix + "*", [&] { return Graph::from_csr(offsets, indices, shape[1 - major], values); });
  return major == 0 ? graph : graph.transposed();
}

}  // namespace nearhop
