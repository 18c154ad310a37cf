#include "host.h"

#include <nearhop/engine/stream.h>

#include <memory>

namespace nearhop::python {
namespace {

namespace py = pybind11;

// allocate(bytes) returns an address, and free(address) gives it back.
class HostAllocator final : public Allocator {
 public:
  HostAllocator(py::object allocate, py::object free)
      : allocate_(std::move(allocate)), free_(std::move(free)) {}

  void* allocate(std::int64_t bytes) override {
    return with_gil([&] {
      void* const pointer = PyLong_AsVoidPtr(allocate_(bytes).ptr());
      if (pointer == nullptr) throw py::value_error("allocate must return an address");
      return pointer;
    });
  }

  // NOLINTNEXTLINE(*exception-escape): taking the GIL throws only before pybind11 is set up
  void deallocate(void* pointer, std::int64_t /*bytes*/) noexcept override {
    with_gil([&] {
      const py::error_scope keeps_any_error_in_flight;
      const auto address = py::reinterpret_steal<py::object>(PyLong_FromVoidPtr(pointer));
      PyObject* const result = PyObject_CallOneArg(free_.ptr(), address.ptr());
      if (result == nullptr) PyErr_WriteUnraisable(free_.ptr());
      Py_XDECREF(result);
    });
  }

 private:
  py::object allocate_;
  py::object free_;
};

Context make_context(std::string_view name, const py::int_& stream, HostAllocator* allocator) {
  const Device device = Device::parse(name);
  require_available(device);
  return {{device, PyLong_AsVoidPtr(stream.ptr())},
          allocator != nullptr ? static_cast<Allocator&>(*allocator) : default_allocator(device)};
}

}  // namespace

HostScope::HostScope(const Host& host)
    : threads_(std::get<int>(host)),
      threads_scope_(std::get<int>(host) > 1 && OpenMpThreads::are_available() ? &threads_
                                                                               : nullptr) {
  const auto& [seed, num_threads, context] = host;
  if (seed) random_.emplace(RandomKey(*seed));
  if (context) context_.emplace(*context);
}

void bind_host(py::module_& module) {
  // Never destroyed, since an allocator must outlive all that it has allocated.
  py::class_<HostAllocator, std::unique_ptr<HostAllocator, py::nodelete>>(module, "Allocator")
      .def(py::init<py::object, py::object>());
  py::class_<Context>(module, "Context").def(py::init(&make_context));
}

}  // namespace nearhop::python
