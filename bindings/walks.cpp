#include "walks.h"

#include <nearhop/graph/walks/walks.h>

#include "arrays.h"

namespace nearhop::python {
namespace {

namespace py = pybind11;

py::object run_random_walks(const Graph& graph, const py::array& starts, std::int64_t length,
                            std::uint64_t seed, bool weighted, double p, double q) {
  return to_numpy(without_gil([&, given = borrow(starts)] {
    return random_walks(graph, given, length, seed, {weighted, p, q});
  }));
}

}  // namespace

void bind_walks(py::module_& module) { module.def("random_walks", &run_random_walks); }

}  // namespace nearhop::python
