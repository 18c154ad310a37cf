// Python's arrays to tensors and back, without copying where the layout allows.
#pragma once

#include <nearhop/engine/autograd.h>
#include <pybind11/numpy.h>

#include <memory>
#include <optional>
#include <vector>

#include "gil.h"

namespace nearhop::python {

using OptionalArray = std::optional<pybind11::array>;

/// A hold on a Python object that any thread may copy or drop, with or without the GIL.
std::shared_ptr<const pybind11::object> share(pybind11::object object);

/// Keeps `array` alive, and never writes it.
Tensor borrow(const pybind11::array& array);
/// None becomes an undefined tensor.
Tensor borrow(const OptionalArray& array);
std::vector<Tensor> borrow(const std::vector<OptionalArray>& arrays);

/// From a NumPy array, a DLPack capsule or None.
Tensor borrow_any(pybind11::handle array);
std::vector<Tensor> borrow_all(const pybind11::sequence& arrays);

/// An array that keeps the tensor's memory alive. An undefined tensor becomes None.
pybind11::object to_numpy(const Tensor& given);
pybind11::list to_numpy(Inputs tensors);
pybind11::list to_capsules(Inputs tensors);

}  // namespace nearhop::python
