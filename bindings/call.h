// The one form in which Python sees an operator: its options bound, waiting for its arrays.
#pragma once

#include <nearhop/engine/recording.h>
#include <pybind11/pybind11.h>

namespace nearhop::python {

struct Call {
  TensorFunction function;
};

/// For an operator with one result.
template <class Function>
Call call_of(Function function) {
  return {[function = std::move(function)](Inputs in) { return std::vector{function(in)}; }};
}

/// Arrays go in as NumPy's or as DLPack capsules, and come out as capsules if a host is named.
/// Call.run for plain results; Call.record and Tape.backward for another framework's autograd.
void bind_call(pybind11::module_& module);

}  // namespace nearhop::python
