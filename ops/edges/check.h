// Internal: the checks of tensors that have a row for each node or edge of a graph.
#pragma once

#include <nearhop/engine/check.h>
#include <nearhop/graph/graph.h>

namespace nearhop {

inline void require_rows(std::string_view where, std::string_view name, const Tensor& x,
                         const Graph& graph, std::int64_t count, std::string_view of_what) {
  require(x.rank() > 0 && x.rows() == count, where,
          "{} must have a row for each of the graph's {} {}, found shape {}", name, count, of_what,
          x.shape());
  require_same_device(where, name, x.device(), "the graph", graph.device());
}

// These require a real floating type as well.
inline void require_src_rows(std::string_view where, std::string_view name, const Tensor& x,
                             const Graph& graph) {
  require_real(where, name, x);
  require_rows(where, name, x, graph, graph.num_src(), "sources");
}

inline void require_dst_rows(std::string_view where, std::string_view name, const Tensor& x,
                             const Graph& graph) {
  require_real(where, name, x);
  require_rows(where, name, x, graph, graph.num_dst(), "destinations");
}

inline void require_edge_rows(std::string_view where, std::string_view name, const Tensor& x,
                              const Graph& graph) {
  require_real(where, name, x);
  require_rows(where, name, x, graph, graph.num_edges(), "edges");
}

/// The type of the result that a caller asks for, or else `given`.
inline DType result_type(std::string_view where, DType given, std::optional<DType> asked) {
  const DType result = asked.value_or(given);
  const auto widens = [](DType from, DType to) { return is_half(from) && to == DType::kFloat32; };
  require(result == given || widens(given, result) || widens(result, given), where,
          "a {} input cannot give a {} result: dtype may only go between float32 and a 16-bit type",
          given, result);
  return result;
}

/// As require_spec(), but float32 may stand in for a 16-bit type.
inline void require_spec_or_float32(std::string_view where, std::string_view name, const Tensor& x,
                                    const TensorSpec& expected) {
  const bool is_wider = is_half(expected.dtype) && x.defined() && x.dtype() == DType::kFloat32;
  require_spec(where, name, x, {expected.shape, is_wider ? x.dtype() : expected.dtype});
}

/// Floats of any width, or integers.
inline void require_gatherable(std::string_view where, std::string_view name, const Tensor& x) {
  if (!x.defined() || (!is_half(x.dtype()) && x.dtype() != DType::kInt8))
    require_number(where, name, x);
}

}  // namespace nearhop
