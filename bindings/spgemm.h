// Products of graphs, and the multi-hop graphs.
#pragma once

#include <pybind11/pybind11.h>

namespace nearhop::python {

void bind_spgemm(pybind11::module_& module);

}  // namespace nearhop::python
