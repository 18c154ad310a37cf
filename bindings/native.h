// The engine's own tensors, modules, data and trainer, for programs that use no other framework.
#pragma once

#include <nearhop/graph/features.h>
#include <nearhop/models/module.h>
#include <pybind11/stl.h>

#include <variant>

#include "turn.h"

namespace nearhop::python {

/// None stands for an undefined tensor, in both directions.
using MaybeTensor = std::optional<Tensor>;
using MaybeFeatures = std::optional<std::variant<Tensor, Features>>;
using NamedTensors = std::vector<std::pair<std::string, Tensor>>;

inline Tensor from_python(const MaybeTensor& given) { return given.value_or(Tensor()); }
inline MaybeTensor to_python(const Tensor& x) {
  return x.defined() ? MaybeTensor(x) : std::nullopt;
}
Features from_python(const MaybeFeatures& given);
MaybeFeatures to_python(const Features& x);
std::vector<NamedTensor> from_python(const NamedTensors& given);
NamedTensors to_python(const std::vector<NamedTensor>& tensors);

DType parse_dtype(std::string_view name);

void bind_tensor(pybind11::module_& module);
/// Arithmetic, activations, norms, losses and metrics.
void bind_functions(pybind11::module_& module);
void bind_data(pybind11::module_& module);
/// Optimisers, plans and the trainer.
void bind_training(pybind11::module_& module);

}  // namespace nearhop::python
