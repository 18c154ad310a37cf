// Giving up and taking Python's global lock.
//
// An interpreter that is shutting down ends any daemon thread that asks for the lock, by an
// unwinding that aborts the process at the first destructor. Such a thread is made to wait for the
// exit instead.
#pragma once

#include <cxxabi.h>
#include <pybind11/pybind11.h>
#include <unistd.h>

#include "ctrl_c.h"

namespace nearhop::python {

template <class Work>
auto or_wait_for_exit(const Work& work) {
  try {
    return work();
  } catch (const abi::__forced_unwind&) {
    while (true) pause();
  }
}

class GilReleased {
 public:
  GilReleased() : state_(PyEval_SaveThread()) {}
  GilReleased(const GilReleased&) = delete;
  GilReleased& operator=(const GilReleased&) = delete;
  ~GilReleased() {
    or_wait_for_exit([this] { PyEval_RestoreThread(state_); });
  }

 private:
  PyThreadState* state_;
};

/// Runs `work` while other Python threads run too, and Ctrl-C can stop it.
template <class Work>
auto without_gil(const Work& work) {
  const CtrlCWatch watch;
  const GilReleased released;
  return work();
}

/// The same for the whole of a bound function.
using WithoutGil = pybind11::call_guard<CtrlCWatch, GilReleased>;

/// For a thread that may or may not hold the lock.
template <class Work>
auto with_gil(const Work& work) {
  return or_wait_for_exit([&] {
    const pybind11::gil_scoped_acquire acquired;
    return or_wait_for_exit(work);
  });
}

}  // namespace nearhop::python
