#include "sampling.h"

#include <nearhop/graph/sampling/neighbors.h>
#include <nearhop/graph/sampling/subgraph.h>
#include <pybind11/stl.h>

#include "arrays.h"
#include "openmp.h"

namespace nearhop::python {
namespace {

namespace py = pybind11;

py::tuple run_sample_neighbors(const Graph& graph, const py::array& seeds,
                               const std::vector<int>& fanouts, std::uint64_t seed, bool weighted,
                               bool carry_weights, bool edge_ids, const OptionalArray& exclude_src,
                               const OptionalArray& exclude_dst) {
  const SampleOptions options{.weighted = weighted,
                              .carry_weights = carry_weights,
                              .edge_ids = edge_ids,
                              .exclude = {borrow(exclude_src), borrow(exclude_dst)}};
  const Sample sample = without_gil([&, given = borrow(seeds)] {
    return sample_neighbors(graph, given, fanouts, seed, options);
  });
  return py::make_tuple(sample.blocks, to_numpy(sample.nodes), to_numpy(sample.edge_ids));
}

// The graph, the types of its sources and destinations, and the fan-outs.
using GivenRelation = std::tuple<Graph, int, int, std::vector<int>>;

SubgraphSampler make_subgraph_sampler(const std::vector<std::int64_t>& num_nodes,
                                      const std::vector<GivenRelation>& given, bool replace,
                                      bool disjoint, bool induced) {
  std::vector<RelationToSample> relations;
  relations.reserve(given.size());
  for (const auto& [graph, src_type, dst_type, fanouts] : given) {
    relations.push_back({graph, src_type, dst_type, fanouts, graph.is_weighted()});
  }
  return without_gil(
      [&] { return SubgraphSampler(num_nodes, relations, {replace, disjoint, induced}); });
}

// (ids, seed, counts) for each type, and (ends, ids, counts) for each relation. It runs on
// `num_threads` of torch's threads, which in a loader's worker is one.
py::tuple sample_subgraph(const SubgraphSampler& sampler,
                          const std::vector<std::pair<int, py::array>>& given, std::uint64_t seed,
                          int num_threads) {
  std::vector<TypedSeeds> seeds;
  seeds.reserve(given.size());
  for (const auto& [type, nodes] : given) seeds.push_back({type, borrow(nodes)});
  const OpenMpThreads threads(num_threads);
  const HostThreadsScope scope(OpenMpThreads::are_available() ? &threads : nullptr);
  const Subgraph subgraph = without_gil([&] { return sampler(seeds, seed); });
  py::list nodes;
  for (const auto& [ids, seed_of, counts] : subgraph.nodes) {
    nodes.append(py::make_tuple(to_numpy(ids), to_numpy(seed_of), counts));
  }
  py::list edges;
  for (const auto& [ends, ids, counts] : subgraph.edges) {
    edges.append(py::make_tuple(to_numpy(ends), to_numpy(ids), counts));
  }
  return py::make_tuple(nodes, edges);
}

}  // namespace

void bind_sampling(py::module_& module) {
  module.def("sample_neighbors", &run_sample_neighbors);
  py::class_<SubgraphSampler>(module, "SubgraphSampler")
      .def(py::init(&make_subgraph_sampler))
      .def("sample", &sample_subgraph);
}

}  // namespace nearhop::python
