#include "propagate.h"

#include <nearhop/engine/op.h>
#include <nearhop/engine/random.h>
#include <nearhop/ops/propagate/propagate.h>
#include <pybind11/stl.h>

#include <array>

#include "arrays.h"
#include "call.h"

namespace nearhop::python {
namespace {

namespace py = pybind11;

// function(arguments, random key, needs_grad) returns the messages and, unless needs_grad is None,
// a function from their gradient to those of the arguments. Both are given DLPack capsules.
// `captured` stands for whatever else `function` differentiates by itself.
Tensor call_message(const py::object& function, Inputs arguments, const Tensor& captured) {
  std::optional<std::vector<bool>> needs_grad;
  if (is_grad_enabled()) {
    needs_grad.emplace();
    for (const Tensor& argument : arguments) needs_grad->push_back(argument.requires_grad());
  }
  const auto [messages, pullback] = with_gil([&] {
    const auto [array, callback] =
        function(to_capsules(arguments), next_random_key().bits(0), needs_grad)
            .cast<std::pair<py::object, py::object>>();
    return std::pair(borrow_any(array), share(callback));
  });
  std::vector<Tensor> inputs(arguments.begin(), arguments.end());
  inputs.push_back(captured);
  return with_backward("message", messages, inputs, [held = pullback](Backward& pass) {
    const Tensor grad = pass.take_grad();
    const std::vector<Tensor> grads =
        with_gil([&] { return borrow_all((*held)(to_capsules({&grad, 1})[0])); });
    for (int i = 0; i < std::ssize(grads); ++i) {
      if (grads[i].defined()) pass.add_grad(i, grads[i]);
    }
  });
}

// The inputs are x_src, x_dst, edge, and the stand-in for captured tensors.
Call propagate_call(const Graph& graph, py::object function, std::string_view reduce,
                    std::optional<std::int64_t> block_edges) {
  return call_of([graph, held = share(std::move(function)), reduce = parse_reduce(reduce),
                  block_edges](Inputs in) {
    const auto message = [held, captured = in[3]](const auto&... arguments) {
      return call_message(*held, std::array{arguments...}, captured);
    };
    return propagate(graph, message, in[0], {in[1], in[2], reduce, block_edges});
  });
}

}  // namespace

void bind_propagate(py::module_& module) { module.def("propagate", &propagate_call); }

}  // namespace nearhop::python
