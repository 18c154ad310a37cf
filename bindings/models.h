// Layers, models and their files.
#pragma once

#include <pybind11/pybind11.h>

namespace nearhop::python {

void bind_models(pybind11::module_& module);

}  // namespace nearhop::python
