#include "call.h"

#include <nearhop/engine/random.h>
#include <pybind11/stl.h>

#include "arrays.h"
#include "openmp.h"

namespace nearhop::python {
namespace {

namespace py = pybind11;
using Arrays = std::vector<OptionalArray>;

// The calling framework's seed, and its number of OpenMP threads. Without them, we use our own.
using Host = std::pair<std::optional<std::uint64_t>, int>;

template <class Work>
auto run_for(const Host& host, const Work& work) {
  const auto& [seed, num_threads] = host;
  std::optional<RandomScope> random;
  if (seed) random.emplace(RandomKey(*seed));
  const OpenMpThreads threads(num_threads);
  const HostThreadsScope scope(num_threads > 1 && OpenMpThreads::are_available() ? &threads
                                                                                 : nullptr);
  return without_gil(work);
}

// Python may write to a result, so it must not be the caller's own memory.
py::list results_to_numpy(std::vector<Tensor> results) {
  for (Tensor& result : results) {
    if (result.is_borrowed() || !result.is_contiguous()) result = result.clone();
  }
  return to_numpy(results);
}

py::list run(const Call& call, const Arrays& arrays, const Host& host) {
  const std::vector<Tensor> inputs = borrow(arrays);
  return results_to_numpy(run_for(host, [&] { return call.function(inputs); }));
}

// The tape, the outputs, the saved arrays, and whether those share memory with each input and then
// each output.
py::tuple record(const Call& call, const Arrays& arrays, const std::vector<bool>& needs_grad,
                 const Host& host) {
  const std::vector<Tensor> inputs = borrow(arrays);
  auto tape = std::make_unique<Recording>();
  const Recording::Forward forward =
      run_for(host, [&] { return tape->forward(call.function, inputs, needs_grad); });
  std::vector<bool> is_saved;
  for (const auto* const tensors : {&inputs, &forward.outputs}) {
    for (const Tensor& tensor : *tensors) {
      is_saved.push_back(std::ranges::any_of(
          forward.saved, [&](const Tensor& saved) { return saved.is_view_of(tensor); }));
    }
  }
  return py::make_tuple(std::move(tape), results_to_numpy(forward.outputs), to_numpy(forward.saved),
                        is_saved);
}

py::list backward(Recording& tape, const Arrays& saved_arrays, const Arrays& grad_arrays,
                  const Host& host) {
  const std::vector<Tensor> saved = borrow(saved_arrays);
  const std::vector<Tensor> grads = borrow(grad_arrays);
  return to_numpy(run_for(host, [&] {
    std::vector<Tensor> results = tape.backward(saved, grads);
    // The other framework may add to a gradient in place.
    for (Tensor& grad : results) {
      if (grad.defined() && !grad.is_sole_owner()) grad = grad.clone();
    }
    return results;
  }));
}

}  // namespace

void bind_call(py::module_& module) {
  py::class_<Recording>(module, "Tape").def("backward", &backward);
  py::class_<Call>(module, "Call").def("run", &run).def("record", &record);
}

}  // namespace nearhop::python
