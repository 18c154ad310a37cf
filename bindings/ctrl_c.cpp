#include "ctrl_c.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <memory>

#include "gil.h"

namespace nearhop::python {
namespace {

namespace py = pybind11;
using Clock = std::chrono::steady_clock;

// Never released, since a daemon thread may outlive the interpreter.
py::handle get_handler;
py::handle default_handler;

unsigned long main_thread = 0;
bool is_in_call = false;
bool is_watching = false;
Clock::duration call_began;
std::atomic<bool> has_default_handler{false};
struct sigaction displaced;
Interrupt interrupt;

void run_python_handlers() {
  with_gil([] {
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
  });
}

void on_ctrl_c(int number, siginfo_t* info, void* context) {
  if ((displaced.sa_flags & SA_SIGINFO) != 0) {
    displaced.sa_sigaction(number, info, context);
  } else if (displaced.sa_handler != SIG_DFL && displaced.sa_handler != SIG_IGN) {
    displaced.sa_handler(number);
  } else {
    return;
  }
  if (has_default_handler) {
    interrupt.request();
  } else {
    interrupt.call_soon(run_python_handlers);
  }
}

// Setting and restoring a handler takes a microsecond, which a tiny call is spared.
void start_watching() {
  struct sigaction ours{};
  ours.sa_sigaction = on_ctrl_c;
  ours.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigaction(SIGINT, &ours, &displaced);
  is_watching = true;
  // Only Python knows of a signal that came before now.
  if (Clock::now().time_since_epoch() - call_began > std::chrono::milliseconds(5)) {
    interrupt.call_soon(run_python_handlers);
  }
}

void end_call() {
  is_in_call = false;
  if (!is_watching) return;
  struct sigaction found{};
  sigaction(SIGINT, &displaced, &found);
  // A callback has set another handler meanwhile.
  if (found.sa_sigaction != on_ctrl_c) sigaction(SIGINT, &found, nullptr);
  is_watching = false;
}

// The thread that forked is the child's main thread, and any call that the parent's was in is gone.
void after_fork() {
  if (main_thread == PyThread_get_thread_ident()) return;
  main_thread = PyThread_get_thread_ident();
  end_call();
  std::construct_at(&interrupt);
}

// Python's handler is still due. If it were left so, one Ctrl-C would raise twice.
void translate_interrupted(std::exception_ptr thrown) {
  try {
    if (thrown) std::rethrow_exception(std::move(thrown));
  } catch (const Interrupted&) {
    if (PyErr_CheckSignals() == 0) PyErr_SetNone(PyExc_KeyboardInterrupt);
  }
}

}  // namespace

CtrlCWatch::CtrlCWatch() {
  if (PyThread_get_thread_ident() != main_thread || is_in_call) return;
  const py::object handler = get_handler(SIGINT);
  if (PyCallable_Check(handler.ptr()) == 0) return;
  has_default_handler = handler.is(default_handler);
  is_in_call = true;
  call_began = Clock::now().time_since_epoch();
  interrupt.reset(start_watching);
  scope_.emplace(&interrupt);
}

CtrlCWatch::~CtrlCWatch() {
  if (scope_) end_call();
}

void bind_ctrl_c() {
  // signal.getsignal wraps this in a microsecond of Python.
  const auto signals = py::module_::import("_signal");
  get_handler = py::object(signals.attr("getsignal")).release();
  default_handler = py::object(signals.attr("default_int_handler")).release();
  main_thread =
      py::module_::import("threading").attr("main_thread")().attr("ident").cast<unsigned long>();
  pthread_atfork(nullptr, nullptr, after_fork);
  py::register_local_exception_translator(translate_interrupted);
}

}  // namespace nearhop::python
