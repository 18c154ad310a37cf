// Internal: the checks of tensors that have a row for each node or edge of a graph.
#pragma once

#include <nearhop/engine/check.h>
#include <nearhop/graph/graph.h>

namespace nearhop {

inline void require_rows(std::string_view where, std::string_view name, const Tensor& x,
                         std::int64_t count, std::string_view of_what) {
  require_float(where, name, x);
  require(x.rank() > 0 && x.rows() == count, where,
          "{} must have a row for each of the graph's {} {}, found shape {}", name, count, of_what,
          x.shape());
}

inline void require_src_rows(std::string_view where, std::string_view name, const Tensor& x,
                             const Graph& graph) {
  require_rows(where, name, x, graph.num_src(), "sources");
}

inline void require_dst_rows(std::string_view where, std::string_view name, const Tensor& x,
                             const Graph& graph) {
  require_rows(where, name, x, graph.num_dst(), "destinations");
}

inline void require_edge_rows(std::string_view where, std::string_view name, const Tensor& x,
                              const Graph& graph) {
  require_rows(where, name, x, graph.num_edges(), "edges");
}

}  // namespace nearhop
