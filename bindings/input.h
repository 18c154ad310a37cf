// Reading a user's edge files and tables.
#pragma once

#include <nearhop/datasets/edge_source.h>
#include <pybind11/pybind11.h>

namespace nearhop::python {

/// From what _input.input_options() returns.
InputOptions input_options(const pybind11::dict& given);

/// From what _input.as_input() returns: a list of paths as bytes, or an Arrow stream's capsule.
EdgeSource open_edges(const pybind11::object& input, const InputOptions& options);

/// The assumptions, as a list of str.
pybind11::list assumptions_of(const InputSummary& summary);

/// Also has Parquet files read through pyarrow.
void bind_input(pybind11::module_& module);

}  // namespace nearhop::python
