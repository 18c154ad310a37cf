// NumPy arrays to tensors and back, without copying where the layout allows.
#pragma once

#include <nearhop/engine/tensor.h>
#include <pybind11/numpy.h>

#include <optional>

namespace nearhop::python {

/// Valid for as long as the caller holds `array`, which is never written.
Tensor borrow(const pybind11::array& array);
/// None becomes an undefined tensor.
Tensor borrow(const std::optional<pybind11::array>& array);

/// An array that keeps the tensor's memory alive. An undefined tensor becomes None.
pybind11::object to_numpy(const Tensor& tensor);

/// Runs `work` while other Python threads run too.
template <class Work>
auto without_gil(const Work& work) {
  const pybind11::gil_scoped_release release;
  return work();
}

}  // namespace nearhop::python
