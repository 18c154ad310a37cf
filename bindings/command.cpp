#include "command.h"

#include <pybind11/stl.h>

#include <string>
#include <vector>

#include "../cli/entry.h"
#include "gil.h"

namespace nearhop::python {
namespace {

int run_command(const std::vector<std::string>& arguments) {
  std::vector<const char*> argv{"nearhop"};
  for (const std::string& argument : arguments) argv.push_back(argument.c_str());
  return without_gil([&] { return cli::run_command(static_cast<int>(argv.size()), argv.data()); });
}

}  // namespace

void bind_command(pybind11::module_& module) { module.def("run_command", &run_command); }

}  // namespace nearhop::python
