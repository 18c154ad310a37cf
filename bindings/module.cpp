// nearhop._core. The Python package checks and converts argument types; this only passes them on.
#include <nearhop/nearhop.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "arrays.h"
#include "call.h"
#include "command.h"
#include "ctrl_c.h"
#include "models.h"
#include "openmp.h"
#include "operators.h"
#include "sampling.h"
#include "spgemm.h"

namespace nearhop::python {
namespace {

namespace py = pybind11;

void translate_errors(std::exception_ptr thrown) {
  try {
    if (thrown) std::rethrow_exception(std::move(thrown));
  } catch (const InvalidArgument& error) {
    py::set_error(PyExc_ValueError, error.what());
  } catch (const FileError& error) {
    py::set_error(PyExc_OSError, error.what());
  } catch (const OutOfMemory& error) {
    py::set_error(PyExc_MemoryError, error.what());
  }
}

Graph from_edges(const py::array& src, const py::array& dst,
                 std::optional<std::pair<std::int64_t, std::int64_t>> num_nodes,
                 const OptionalArray& weight) {
  const auto counts =
      num_nodes ? std::optional(NodeCounts(num_nodes->first, num_nodes->second)) : std::nullopt;
  return without_gil([&, s = borrow(src), d = borrow(dst), w = borrow(weight)] {
    return Graph::from_edges(s, d, counts, w);
  });
}

Graph from_csr(const py::array& offsets, const py::array& src, std::int64_t num_src,
               const OptionalArray& weight) {
  return without_gil([&, o = borrow(offsets), s = borrow(src), w = borrow(weight)] {
    return Graph::from_csr(o, s, num_src, w);
  });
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

void bind_graph(py::module_& module) {
  const WithoutGil released;
  py::class_<Graph>(module, "Graph")
      .def_static("from_edges", &from_edges)
      .def_static("from_csr", &from_csr)
      .def_property_readonly("num_src", &Graph::num_src)
      .def_property_readonly("num_dst", &Graph::num_dst)
      .def_property_readonly("num_edges", &Graph::num_edges)
      .def_property_readonly("is_weighted", &Graph::is_weighted)
      .def("edges", &edges_of)
      .def("csr", &csr_of)
      .def("weight", [](const Graph& graph) { return to_numpy(graph.weight()); })
      .def("sorted", &Graph::sorted)
      .def("transposed", &Graph::transposed, released)
      .def("to", [](const Graph& graph, std::string_view device) {
        return graph.to(Device::parse(device));
      });
}

std::vector<std::string> device_names() {
  std::vector<std::string> names;
  for (const Device device : devices()) names.push_back(to_string(device));
  return names;
}

}  // namespace
}  // namespace nearhop::python

PYBIND11_MODULE(_core, module) {
  namespace nh = nearhop;
  pybind11::register_local_exception_translator(nh::python::translate_errors);
  module.attr("version") = NEARHOP_VERSION;
  nh::python::bind_graph(module);
  nh::python::bind_call(module);
  nh::python::bind_command(module);
  nh::python::bind_ctrl_c();
  nh::python::bind_models(module);
  nh::python::bind_openmp(module);
  nh::python::bind_operators(module);
  nh::python::bind_sampling(module);
  nh::python::bind_spgemm(module);
  module.def("manual_seed", &nh::manual_seed);
  module.def("devices", &nh::python::device_names);
  module.def("num_threads", &nh::num_threads);
  module.def("set_num_threads", &nh::set_num_threads);
  module.def("simd_target", &nh::simd_target);
  module.def("simd_targets", &nh::simd_targets);
  module.def("set_simd_target", &nh::set_simd_target);
  module.def("release_cached_memory", &nh::release_cached_memory);
}
