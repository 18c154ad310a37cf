#include "graph.h"

#include <nearhop/engine/stream.h>
#include <nearhop/graph/loops.h>
#include <nearhop/graph/relations.h>
#include <nearhop/graph/transforms.h>
#include <pybind11/stl.h>

#include "arrays.h"
#include "host.h"

namespace nearhop::python {
namespace {

namespace py = pybind11;
using OptionalHost = std::optional<Host>;

// What is built here outlives the call, and may be used on any stream.
template <class Make>
auto build_for(const OptionalHost& host, const Make& make) {
  return run_for(host, [&] {
    std::optional<decltype(make())> result;
    run_lasting([&] { result = make(); });
    return std::move(result).value();  // NOLINT(*unchecked-optional-access): just made
  });
}

Graph from_edges(py::handle src, py::handle dst,
                 std::optional<std::pair<std::int64_t, std::int64_t>> num_nodes, py::handle weight,
                 const OptionalHost& host) {
  const auto counts =
      num_nodes ? std::optional(NodeCounts(num_nodes->first, num_nodes->second)) : std::nullopt;
  return build_for(host, [&, s = borrow_any(src), d = borrow_any(dst), w = borrow_any(weight)] {
    return Graph::from_edges(s, d, counts, w);
  });
}

// `index` has two rows: the sources and then the destinations, or if `flipped` the reverse.
Graph from_edge_index(py::handle index, std::int64_t num_src, std::int64_t num_dst, bool flipped,
                      const OptionalHost& host) {
  return build_for(host, [&, rows = borrow_any(index)] {
    const auto row = [&](bool second) {
      return rows.narrow(0, int{second}, 1).view({rows.cols()});
    };
    return Graph::from_edges(row(flipped), row(!flipped), NodeCounts(num_src, num_dst));
  });
}

Graph from_csr(py::handle offsets, py::handle src, std::int64_t num_src, py::handle weight,
               const OptionalHost& host) {
  return build_for(host, [&, o = borrow_any(offsets), s = borrow_any(src), w = borrow_any(weight)] {
    return Graph::from_csr(o, s, num_src, w);
  });
}

Graph with_weight(const Graph& graph, py::handle weight, const OptionalHost& host) {
  return build_for(host, [&, w = borrow_any(weight)] {
    return w.defined() ? graph.with_weight(w) : graph.unweighted();
  });
}

Graph with_more_loops(const Graph& graph, double weight, const OptionalHost& host) {
  return build_for(host, [&] { return add_self_loops(graph, weight); });
}

Relations relations_of(const Graph& graph, py::handle edge_type, std::int64_t count,
                       const OptionalHost& host) {
  return build_for(
      host, [&, types = borrow_any(edge_type)] { return Relations(graph, types.clone(), count); });
}

py::tuple edges_of(const Graph& graph) {
  const EdgeList edges = without_gil([&] { return graph.edges(); });
  return py::make_tuple(to_numpy(edges.src), to_numpy(edges.dst));
}

// Copies, since Python could write to them.
py::tuple csr_of(const Graph& graph) {
  return py::make_tuple(to_numpy(graph.structure().offsets().clone()),
                        to_numpy(graph.structure().src().clone()),
                        to_numpy(graph.sorted().weight()));
}

}  // namespace

void bind_graph(py::module_& module) {
  py::class_<Graph>(module, "Graph")
      .def_static("from_edges", &from_edges)
      .def_static("from_edge_index", &from_edge_index)
      .def_static("from_csr", &from_csr)
      .def_property_readonly("sizes",
                             [](const Graph& graph) {
                               return std::tuple(graph.num_src(), graph.num_dst(),
                                                 graph.num_edges());
                             })
      .def_property_readonly("num_src", &Graph::num_src)
      .def_property_readonly("is_weighted", &Graph::is_weighted)
      .def_property_readonly("device", [](const Graph& graph) { return to_string(graph.device()); })
      .def("edges", &edges_of)
      .def("csr", &csr_of)
      .def("weight", [](const Graph& graph) { return to_numpy(graph.weight()); })
      .def("with_weight", &with_weight)
      .def("add_self_loops", &with_more_loops)
      .def("replace_self_loops",
           [](const Graph& graph) {
             return without_gil([&] { return replace_self_loops(graph).graph; });
           })
      .def("sorted", &Graph::sorted)
      .def("transposed",
           [](const Graph& graph) { return without_gil([&] { return graph.transposed(); }); })
      .def("to", [](const Graph& graph, std::string_view device) {
        return build_for({}, [&] { return graph.to(Device::parse(device)); });
      });
  py::class_<Relations>(module, "Relations").def(py::init(&relations_of));
}

}  // namespace nearhop::python
