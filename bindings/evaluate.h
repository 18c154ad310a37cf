// Scores of embeddings.
#pragma once

#include <pybind11/pybind11.h>

namespace nearhop::python {

void bind_evaluate(pybind11::module_& module);

}  // namespace nearhop::python
