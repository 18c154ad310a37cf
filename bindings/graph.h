#pragma once

#include <pybind11/pybind11.h>

namespace nearhop::python {

/// Graph and Relations.
void bind_graph(pybind11::module_& module);

}  // namespace nearhop::python
