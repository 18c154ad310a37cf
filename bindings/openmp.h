// Runs the engine's loops on the OpenMP threads of the library that called it.
//
// After each of torch's operators its threads spin for milliseconds, on the cores that ours would
// need. Borrowing them takes no link to torch or to OpenMP: every runtime exports GCC's entry
// point.
#pragma once

#include <nearhop/engine/parallel.h>
#include <pybind11/pybind11.h>

namespace nearhop::python {

class OpenMpThreads final : public HostThreads {
 public:
  /// Whether find_openmp() has found a runtime, and no fork has left its threads behind.
  static bool are_available();

  explicit OpenMpThreads(int count) : count_(count) {}

  void run(const std::function<void(int)>& work) const override;

 private:
  int count_;
};

/// find_openmp(path) looks among the dependencies of a library that is already loaded.
void bind_openmp(pybind11::module_& module);

}  // namespace nearhop::python
