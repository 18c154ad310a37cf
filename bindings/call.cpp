#include "call.h"

#include <nearhop/engine/autocast.h>
#include <nearhop/engine/stream.h>
#include <pybind11/stl.h>

#include <cstring>

#include "arrays.h"
#include "dlpack.h"
#include "host.h"
#include "native.h"

namespace nearhop::python {
namespace {

namespace py = pybind11;
using OptionalHost = std::optional<Host>;

// For two contiguous tensors on the CPU.
bool same_bytes(py::handle first, py::handle second) {
  const Tensor a = from_capsule(first);
  const Tensor b = from_capsule(second);
  if (a.spec() != b.spec()) return false;
  const std::int64_t bytes = a.numel() * static_cast<std::int64_t>(size_of(a.dtype()));
  return bytes == 0 || std::memcmp(a.matrix().data, b.matrix().data, bytes) == 0;
}

py::list results_for(const OptionalHost& host, Inputs tensors) {
  return host ? to_capsules(tensors) : to_numpy(tensors);
}

// Python may write to a result, so it must not be the caller's own memory.
std::vector<Tensor> with_own_memory(std::vector<Tensor> results) {
  for (Tensor& result : results) {
    if (result.is_borrowed() || !result.is_contiguous()) result = result.clone();
  }
  return results;
}

py::list run(const Call& call, const py::sequence& arrays, const OptionalHost& host) {
  const std::vector<Tensor> inputs = borrow_all(arrays);
  return results_for(host, run_for(host, [&] {
                       const NoGrad no_grad;
                       return with_own_memory(call.function(inputs));
                     }));
}

struct Tape {
  Recording recording;
  std::vector<Shape> saved_shapes;
};

// An operand that the other framework saves itself is one that it watches for edits. So a saved
// tensor becomes the position of the operand that it is all of, or else has memory of its own.
py::object to_saved(const Tensor& saved, Inputs operands, const Host& host) {
  const auto owner = std::ranges::find_if(
      operands, [&](const Tensor& operand) { return saved.is_view_of(operand); });
  if (owner == operands.end()) return to_capsule(saved);
  if (saved.numel() == owner->numel()) return py::int_(owner - operands.begin());
  return to_capsule(run_for(host, [&] { return saved.clone(); }));
}

// The tape, the outputs, and what is saved. The operands are the inputs and then the outputs.
py::tuple record(const Call& call, const py::sequence& arrays, const std::vector<bool>& needs_grad,
                 const Host& host) {
  std::vector<Tensor> operands = borrow_all(arrays);
  auto tape = std::make_unique<Tape>();
  const Recording::Forward forward = run_for(host, [&] {
    auto [outputs, saved] = tape->recording.forward(call.function, operands, needs_grad);
    return Recording::Forward{with_own_memory(std::move(outputs)), std::move(saved)};
  });
  operands.insert(operands.end(), forward.outputs.begin(), forward.outputs.end());
  py::list saved;
  for (const Tensor& tensor : forward.saved) {
    tape->saved_shapes.push_back(tensor.shape());
    saved.append(to_saved(tensor, operands, host));
  }
  return py::make_tuple(std::move(tape), to_capsules(forward.outputs), saved);
}

// With `keeps_gaps`, a result may be some columns of a gradient that was given.
py::list backward(Tape& tape, const py::sequence& saved_arrays, const py::sequence& grad_arrays,
                  const Host& host, bool keeps_gaps) {
  std::vector<Tensor> saved = borrow_all(saved_arrays);
  std::vector<Tensor> grads = borrow_all(grad_arrays);
  return to_capsules(run_for(host, [&] {
    for (std::size_t i = 0; i < saved.size(); ++i) {
      const Shape& shape = tape.saved_shapes.at(i);
      if (shape.rows() != saved[i].rows()) saved[i] = saved[i].contiguous();
      if (shape != saved[i].shape()) saved[i] = saved[i].view(shape);
    }
    std::vector<Tensor> results = tape.recording.backward(saved, std::move(grads));
    // The other framework may add to a gradient in place, but torch never does if it has gaps.
    for (Tensor& grad : results) {
      if (!grad.defined()) continue;
      const bool can_stay = grad.is_contiguous()
                                ? grad.is_sole_owner()
                                : keeps_gaps && grad.device().is_cpu() && grad.rows() > 1;
      if (!can_stay) grad = grad.clone();
    }
    return results;
  }));
}

// For a layer: it works in one type, and gives its results in another.
Call in_precision(const Call& call, std::string_view working, std::string_view result) {
  return {[function = call.function, working = parse_dtype(working),
           result = parse_dtype(result)](Inputs in) {
    const Autocast scope(working);
    std::vector<Tensor> inputs(in.begin(), in.end());
    if (!is_half(working)) std::ranges::transform(inputs, inputs.begin(), widened);
    std::vector<Tensor> outputs = function(inputs);
    for (Tensor& output : outputs) output = output.to(result);
    return outputs;
  }};
}

}  // namespace

void bind_call(py::module_& module) {
  py::class_<Tape>(module, "Tape")
      .def("backward", &backward, py::arg("saved"), py::arg("grads"), py::arg("host"),
           py::arg("keeps_gaps") = false);
  py::class_<Call>(module, "Call")
      .def("run", &run)
      .def("record", &record)
      .def("in_precision", &in_precision);
  module.def("to_numpy", [](py::handle capsule) { return to_numpy(from_capsule(capsule)); });
  module.def("to_bytes", [](py::handle capsule) {
    const Tensor x = from_capsule(capsule).to(Device{}).contiguous();
    return py::bytes(static_cast<const char*>(x.matrix().data), x.numel() * size_of(x.dtype()));
  });
  module.def("same_bytes", &same_bytes);
  module.def("empty_like", [](py::handle array) {
    const Tensor like = borrow_any(array);
    return to_capsule(Tensor::empty(like.spec(), like.device()));
  });
  module.def("synchronize", [](int type, int index) {
    without_gil([device = device_from_dlpack(type, index)] { synchronize(device); });
  });
}

}  // namespace nearhop::python
