// What a call takes from the framework that makes it: a seed, threads, a stream and memory.
#pragma once

#include <nearhop/engine/context.h>
#include <nearhop/engine/random.h>
#include <pybind11/pybind11.h>

#include <optional>
#include <tuple>

#include "gil.h"
#include "openmp.h"

namespace nearhop::python {

/// The seed, the number of OpenMP threads, and where work and memory go on one device. Whatever is
/// absent or 0 is our own.
using Host = std::tuple<std::optional<std::uint64_t>, int, std::optional<Context>>;

/// While it lives, this thread works as the host's.
class HostScope {
 public:
  explicit HostScope(const Host& host);

 private:
  std::optional<RandomScope> random_;
  OpenMpThreads threads_;
  HostThreadsScope threads_scope_;
  std::optional<ContextScope> context_;
};

template <class Work>
auto run_for(const std::optional<Host>& host, const Work& work) {
  const HostScope scope(host.value_or(Host()));
  return without_gil(work);
}

/// Context(device, stream, allocator), and Allocator(allocate, free).
void bind_host(pybind11::module_& module);

}  // namespace nearhop::python
