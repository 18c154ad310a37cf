#include <nearhop/engine/autocast.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/executor/recorder.h>
#include <nearhop/engine/random.h>
#include <nearhop/graph/scaling.h>
#include <nearhop/ops/propagate/propagate.h>

#include "arrays.h"
#include "call.h"
#include "dlpack.h"
#include "native.h"

namespace nearhop::python {
namespace {

namespace py = pybind11;
using Extents = std::vector<std::int64_t>;
using MaybeTensors = std::vector<MaybeTensor>;

// One for each `with no_grad()` and `with autocast()` that this thread is in.
thread_local std::vector<std::unique_ptr<NoGrad>> no_grads;
thread_local std::vector<std::unique_ptr<Autocast>> autocasts;

Tensor from_array(py::handle array, bool copy) {
  executor::Recorder::forbid("uses an array, whose values could change; make a Tensor beforehand");
  const Tensor borrowed = borrow_any(array);
  return copy && borrowed.is_borrowed() ? reading([&] { return borrowed.clone(); }) : borrowed;
}

// On the CPU, with its values at hand even while a plan is recorded. NumPy has no bfloat16.
py::object as_numpy(const Tensor& x) {
  return to_numpy(reading([&] {
    Tensor values = x.detach().to(Device{});
    if (values.dtype() == DType::kBFloat16) values = widened(values);
    values.matrix();
    return values;
  }));
}

std::vector<Tensor> apply_call(const Call& call, const MaybeTensors& given) {
  std::vector<Tensor> inputs;
  inputs.reserve(given.size());
  for (const MaybeTensor& x : given) inputs.push_back(from_python(x));
  return reading([&] { return call.function(inputs); });
}

// The function computes on the engine's own tape, which sees what it captures.
Call propagate_tensors(const Graph& graph, py::object function, std::string_view reduce,
                       std::optional<std::int64_t> block_edges) {
  const auto message = [held = share(std::move(function))](const Tensor& x_j, const Tensor& x_i,
                                                           const Tensor& edge) {
    const Turn turn(Access::kRead);
    return with_gil(
        [&] { return (*held)(to_python(x_j), to_python(x_i), to_python(edge)).cast<Tensor>(); });
  };
  return call_of([=, reduce = parse_reduce(reduce)](Inputs in) {
    return propagate(graph, message, in[0], {in[1], in[2], reduce, block_edges});
  });
}

void bind_values(py::class_<Tensor>& type) {
  type.def_static("from_array", &from_array)
      .def_static(
          "full",
          [](const Extents& shape, std::string_view dtype, double value, std::string_view name) {
            const Device device = Device::parse(name);
            require_available(device);
            return reading(
                [&] { return Tensor::full({Shape(shape), parse_dtype(dtype)}, value, device); });
          })
      .def("numpy", &as_numpy)
      .def("capsule",
           [](const Tensor& x) { return to_capsule(reading([&] { return x.detach(); })); })
      .def("dlpack_device", [](const Tensor& x) { return dlpack_device(x.device()); })
      .def_property_readonly("shape",
                             [](const Tensor& x) {
                               const auto extents = x.shape().extents();
                               return py::tuple(py::cast(Extents(extents.begin(), extents.end())));
                             })
      .def_property_readonly("dtype", [](const Tensor& x) { return to_string(x.dtype()); })
      .def_property_readonly("device", [](const Tensor& x) { return to_string(x.device()); })
      .def("detach", [](const Tensor& x) { return reading([&] { return x.detach(); }); })
      .def("copy_from",
           [](Tensor& x, const Tensor& source) { changing([&] { x.copy_from(source); }); })
      .def("convert", [](Tensor& x, std::string_view dtype, std::string_view device) {
        changing([&] { x.set_data(x.detach().to(parse_dtype(dtype)).to(Device::parse(device))); });
      });
}

void bind_gradients(py::class_<Tensor>& type) {
  type.def_property_readonly("requires_grad", &Tensor::requires_grad)
      .def_property_readonly("is_leaf", [](const Tensor& x) { return x.autograd().is_leaf; })
      .def("set_requires_grad",
           [](Tensor& x, bool required) { changing([&] { x.set_requires_grad(required); }); })
      .def("grad",
           [](const Tensor& x) {
             return reading(
                 [&] { return x.grad().defined() ? to_python(x.grad().detach()) : std::nullopt; });
           })
      .def("zero_grad", [](Tensor& x) { changing([&] { x.zero_grad(); }); })
      .def("backward", [](const Tensor& x, const MaybeTensor& grad, bool retain_graph) {
        changing([&] { x.backward(from_python(grad), retain_graph); });
      });
}

void bind_features(py::module_& module) {
  py::class_<Features>(module, "Features")
      .def(py::init([](const Graph& pattern, const Tensor& values) {
        return reading([&] { return Features(pattern).with_values(values.detach()); });
      }))
      .def_static("from_int8", &Features::from_int8)
      .def("with_values",
           [](const Features& x, const Tensor& values) {
             return reading([&] { return x.with_values(values.detach()); });
           })
      .def("pattern", [](const Features& x) { return x.pattern(); })
      .def("values", [](const Features& x) { return x.values().detach(); })
      .def("to_dense", [](const Features& x) { return reading([&] { return x.to_dense(); }); });
  module.def("fit_scaler", [](const MaybeFeatures& x, std::string_view scaling) {
    const Scaler fit = reading([&] { return fit_scaler(from_python(x), parse_scaling(scaling)); });
    return std::pair(to_python(fit.shift), to_python(fit.factor));
  });
  module.def("apply_scaler", [](const MaybeFeatures& x, std::string_view scaling,
                                const MaybeTensor& shift, const MaybeTensor& factor) {
    const Scaler scaler{parse_scaling(scaling), from_python(shift), from_python(factor)};
    return to_python(reading([&] { return scaler(from_python(x)); }));
  });
}

void bind_autocast(py::module_& module) {
  module.def("enter_autocast", [](std::string_view dtype) {
    autocasts.push_back(std::make_unique<Autocast>(parse_dtype(dtype)));
  });
  module.def("exit_autocast", [] {
    require(!autocasts.empty(), "autocast", "it must end on the thread on which it began");
    autocasts.pop_back();
  });
  module.def("autocast_type", [] {
    return is_half(autocast_dtype()) ? std::optional(to_string(autocast_dtype())) : std::nullopt;
  });
}

}  // namespace

Features from_python(const MaybeFeatures& given) {
  return given ? std::visit([](const auto& x) { return Features(x); }, *given) : Features();
}

MaybeFeatures to_python(const Features& x) {
  if (!x.defined()) return {};
  return x.is_sparse() ? MaybeFeatures(std::in_place, std::in_place_type<Features>, x)
                       : MaybeFeatures(std::in_place, std::in_place_type<Tensor>, x.values());
}

std::vector<NamedTensor> from_python(const NamedTensors& given) {
  std::vector<NamedTensor> tensors;
  tensors.reserve(given.size());
  for (const auto& [name, tensor] : given) tensors.push_back({name, tensor});
  return tensors;
}

NamedTensors to_python(const std::vector<NamedTensor>& tensors) {
  NamedTensors pairs;
  for (const auto& [name, tensor] : tensors) pairs.emplace_back(name, tensor);
  return pairs;
}

DType parse_dtype(std::string_view name) {
  using enum DType;
  for (const DType dtype : {kFloat32, kFloat64, kInt64, kInt32, kBool, kBFloat16, kFloat16, kInt8,
                            kComplex64, kComplex128}) {
    if (to_string(dtype) == name) return dtype;
  }
  fail("dtype", "there is no type {}", name);
}

void bind_tensor(py::module_& module) {
  py::class_<Tensor> type(module, "Tensor");
  bind_values(type);
  bind_gradients(type);
  bind_features(module);
  bind_autocast(module);
  module.def("apply", &apply_call);
  module.def("propagate_tensors", &propagate_tensors);
  module.def("is_grad_enabled", &is_grad_enabled);
  module.def("enter_no_grad", [] { no_grads.push_back(std::make_unique<NoGrad>()); });
  module.def("exit_no_grad", [] {
    require(!no_grads.empty(), "no_grad", "it must end on the thread on which it began");
    no_grads.pop_back();
  });
  module.def("random_uniform", [](const Extents& shape, double low, double high) {
    return reading([&] { return random_uniform({Shape(shape)}, low, high); });
  });
  module.def("random_normal", [](const Extents& shape) {
    return reading([&] { return random_normal({Shape(shape)}); });
  });
}

}  // namespace nearhop::python
