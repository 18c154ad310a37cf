#pragma once

#include <pybind11/pybind11.h>

namespace nearhop::python {

/// The layers as operators, whose inputs include their parameters.
void bind_layers(pybind11::module_& module);

}  // namespace nearhop::python
