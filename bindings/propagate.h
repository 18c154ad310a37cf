#pragma once

#include <pybind11/pybind11.h>

namespace nearhop::python {

/// propagate(), with a Python function as its message.
void bind_propagate(pybind11::module_& module);

}  // namespace nearhop::python
