#include "openmp.h"

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <string>

namespace nearhop::python {
namespace {

using Parallel = void(void (*body)(void*), void* argument, unsigned threads, unsigned flags);
using ThreadNumber = int();

std::atomic<Parallel*> parallel{nullptr};
std::atomic<ThreadNumber*> thread_number{nullptr};
std::atomic<bool> is_forked_child{false};

void find_openmp(const std::string& library) {
  void* const handle = dlopen(library.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (handle == nullptr) return;
  thread_number = reinterpret_cast<ThreadNumber*>(dlsym(handle, "omp_get_thread_num"));
  parallel = reinterpret_cast<Parallel*>(dlsym(handle, "GOMP_parallel"));
}

}  // namespace

bool OpenMpThreads::are_available() {
  return parallel != nullptr && thread_number != nullptr && !is_forked_child;
}

// Always the whole team: GCC's runtime ends the threads that a smaller one leaves out.
void OpenMpThreads::run(const std::function<void(int)>& work) const {
  auto body = [&work] { work(thread_number.load()()); };
  parallel.load()([](void* argument) { (*static_cast<decltype(body)*>(argument))(); }, &body,
                  count_, 0);
}

void bind_openmp(pybind11::module_& module) {
  pthread_atfork(nullptr, nullptr, [] { is_forked_child = true; });
  module.def("find_openmp", &find_openmp);
}

}  // namespace nearhop::python
