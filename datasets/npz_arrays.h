// Internal: the arrays of an .npz file as indices, features and sparse matrices. What does not fit
// is an InvalidArgument that names the array.
#pragma once

#include <nearhop/datasets/npz.h>
#include <nearhop/graph/graph.h>

#include <functional>

namespace nearhop {

struct NamedArray {
  bool defined() const { return values.defined(); }

  std::string name;
  Tensor values;
};

/// The first of `names` that the file has.
NamedArray read_any(const NpzReader& file, std::initializer_list<std::string> names);

/// As int32 or int64. Spreadsheets and loadtxt make floats of whole numbers.
Tensor whole_numbers(const NamedArray& array);
/// As float32. Errors count its rows from `first_row`.
Tensor finite_floats(const NamedArray& array, std::int64_t first_row = 0);

/// Names the array in the errors of a graph's factory.
Graph build_from(std::string_view name, const std::function<Graph()>& build);

/// A CSR, CSC or COO matrix whose arrays have SciPy's names after `prefix`. Weights are float32,
/// unless `keep_float64` is set and their type needs more.
Graph read_scipy_matrix(const NpzReader& file, const std::string& prefix,
                        bool keep_float64 = false);

}  // namespace nearhop
