// The sparse BLAS calls.
#pragma once

#include <pybind11/pybind11.h>

namespace nearhop::python {

void bind_blas(pybind11::module_& module);

}  // namespace nearhop::python
