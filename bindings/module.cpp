// nearhop._core. The Python package checks and converts argument types; this only passes them on.
#include <nearhop/engine/allocator.h>
#include <nearhop/engine/error.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/engine/random.h>
#include <nearhop/ops/simd/simd.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "blas.h"
#include "call.h"
#include "command.h"
#include "ctrl_c.h"
#include "embed.h"
#include "evaluate.h"
#include "graph.h"
#include "host.h"
#include "input.h"
#include "layers.h"
#include "models.h"
#include "native.h"
#include "openmp.h"
#include "operators.h"
#include "propagate.h"
#include "sampling.h"
#include "spgemm.h"
#include "walks.h"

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
  nh::python::bind_host(module);
  nh::python::bind_graph(module);
  nh::python::bind_call(module);
  nh::python::bind_command(module);
  nh::python::bind_ctrl_c();
  nh::python::bind_embed(module);
  nh::python::bind_layers(module);
  nh::python::bind_tensor(module);
  nh::python::bind_data(module);
  nh::python::bind_functions(module);
  nh::python::bind_input(module);
  nh::python::bind_models(module);
  nh::python::bind_training(module);
  nh::python::bind_openmp(module);
  nh::python::bind_operators(module);
  nh::python::bind_propagate(module);
  nh::python::bind_sampling(module);
  nh::python::bind_spgemm(module);
  nh::python::bind_walks(module);
  nh::python::bind_blas(module);
  nh::python::bind_evaluate(module);
  module.def("manual_seed", &nh::manual_seed);
  module.def("devices", &nh::python::device_names);
  module.def("num_threads", &nh::num_threads);
  module.def("set_num_threads", &nh::set_num_threads);
  module.def("simd_target", &nh::simd_target);
  module.def("simd_targets", &nh::simd_targets);
  module.def("set_simd_target", &nh::set_simd_target);
  module.def("release_cached_memory", [] {
    for (const nh::Device device : nh::devices()) nh::release_cached_memory(device);
  });
}
