#pragma once

#include <nearhop/graph/ids.h>
#include <pybind11/pybind11.h>

namespace nearhop::python {

/// In the order given.
Ids as_ids(const std::vector<std::string>& names, std::optional<std::int64_t> num_sources);

void bind_embed(pybind11::module_& module);

}  // namespace nearhop::python
