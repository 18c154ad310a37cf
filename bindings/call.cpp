#include "call.h"

#include <nearhop/engine/stream.h>
#include <pybind11/stl.h>

#include "arrays.h"
#include "dlpack.h"
#include "host.h"

namespace nearhop::python {
namespace {

namespace py = pybind11;
using OptionalHost = std::optional<Host>;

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

// The position of the one whose memory `tensor` shares, or -1.
std::int64_t owner_of(const Tensor& tensor, Inputs candidates) {
  const auto owner = std::ranges::find_if(
      candidates, [&](const Tensor& candidate) { return tensor.is_view_of(candidate); });
  return owner != candidates.end() ? owner - candidates.begin() : -1;
}

// The tape, the outputs, the saved arrays, and the owner of each of those among the inputs and
// then the outputs.
py::tuple record(const Call& call, const py::sequence& arrays, const std::vector<bool>& needs_grad,
                 const Host& host) {
  std::vector<Tensor> operands = borrow_all(arrays);
  auto tape = std::make_unique<Recording>();
  const Recording::Forward forward = run_for(host, [&] {
    auto [outputs, saved] = tape->forward(call.function, operands, needs_grad);
    return Recording::Forward{with_own_memory(std::move(outputs)), std::move(saved)};
  });
  operands.insert(operands.end(), forward.outputs.begin(), forward.outputs.end());
  py::list owners;
  for (const Tensor& saved : forward.saved) owners.append(owner_of(saved, operands));
  return py::make_tuple(std::move(tape), to_capsules(forward.outputs), to_capsules(forward.saved),
                        owners);
}

py::list backward(Recording& tape, const py::sequence& saved_arrays,
                  const py::sequence& grad_arrays, const Host& host) {
  const std::vector<Tensor> saved = borrow_all(saved_arrays);
  const std::vector<Tensor> grads = borrow_all(grad_arrays);
  return to_capsules(run_for(host, [&] {
    std::vector<Tensor> results = tape.backward(saved, grads);
    // The other framework may add to a gradient in place.
    for (Tensor& grad : results) {
      if (grad.defined() && !(grad.is_sole_owner() && grad.is_contiguous())) grad = grad.clone();
    }
    return results;
  }));
}

}  // namespace

void bind_call(py::module_& module) {
  py::class_<Recording>(module, "Tape").def("backward", &backward);
  py::class_<Call>(module, "Call").def("run", &run).def("record", &record);
  module.def("to_numpy", [](py::handle capsule) { return to_numpy(from_capsule(capsule)); });
  module.def("synchronize", [](int type, int index) {
    without_gil([device = device_from_dlpack(type, index)] { synchronize(device); });
  });
}

}  // namespace nearhop::python
