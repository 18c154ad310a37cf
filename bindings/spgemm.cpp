#include "spgemm.h"

#include <nearhop/ops/multihop/multihop.h>
#include <nearhop/ops/spgemm/spgemm.h>
#include <pybind11/stl.h>

#include "gil.h"

namespace nearhop::python {
namespace {

using Count = std::optional<std::int64_t>;
using Threshold = std::optional<double>;

Graph run_spgemm(const Graph& a, const Graph& b, const std::optional<Graph>& mask,
                 bool complement_mask, Count top_k, Threshold threshold, Count memory_limit) {
  return spgemm(a, b,
                {.mask = mask,
                 .complement_mask = complement_mask,
                 .top_k = top_k,
                 .threshold = threshold,
                 .memory_limit = memory_limit});
}

Graph run_within_hops(const Graph& graph, std::int64_t hops, bool self_loops, Count memory_limit) {
  return within_hops(graph, hops, {.self_loops = self_loops, .memory_limit = memory_limit});
}

Graph run_metapath(const std::vector<Graph>& steps, Count top_k, Threshold threshold,
                   bool self_loops, Count memory_limit) {
  return metapath(steps, {.top_k = top_k,
                          .threshold = threshold,
                          .self_loops = self_loops,
                          .memory_limit = memory_limit});
}

Graph run_ppr_diffusion(const Graph& graph, double alpha, Count top_k, Threshold threshold,
                        double tolerance, bool add_self_loops, bool symmetric, Count memory_limit) {
  return ppr_diffusion(graph, {.alpha = alpha,
                               .top_k = top_k,
                               .threshold = threshold,
                               .tolerance = tolerance,
                               .add_self_loops = add_self_loops,
                               .symmetric = symmetric,
                               .memory_limit = memory_limit});
}

}  // namespace

void bind_spgemm(pybind11::module_& module) {
  const WithoutGil released;
  module.def("spgemm", &run_spgemm, released);
  module.def("within_hops", &run_within_hops, released);
  module.def("exact_hops", &exact_hops, released);
  module.def("metapath", &run_metapath, released);
  module.def("ppr_diffusion", &run_ppr_diffusion, released);
}

}  // namespace nearhop::python
