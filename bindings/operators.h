// For each differentiable operator, a function from its options to a Call.
#pragma once

#include <pybind11/pybind11.h>

namespace nearhop::python {

void bind_operators(pybind11::module_& module);

}  // namespace nearhop::python
