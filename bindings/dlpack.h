// DLPack capsules to tensors and back, on any device, without copying where the layout allows.
#pragma once

#include <nearhop/engine/tensor.h>
#include <pybind11/pybind11.h>

#include <utility>

namespace nearhop::python {

/// Takes over the capsule's array, and never writes it.
Tensor from_capsule(pybind11::handle capsule);

/// A capsule that keeps the tensor's memory alive.
pybind11::capsule to_capsule(const Tensor& tensor);

/// What `__dlpack_device__` returns.
std::pair<int, int> dlpack_device(Device device);
Device device_from_dlpack(int type, int index);

}  // namespace nearhop::python
