// Lets Ctrl-C stop a long call.
//
// Python only notes a signal, and runs its handler when the call returns. So for the length of a
// call our handler goes before Python's. It never needs the global lock to stop the engine.
#pragma once

#include <nearhop/engine/interrupt.h>

#include <optional>

namespace nearhop::python {

/// Made while holding the global lock. It acts on the main thread only, as Python's handlers do.
/// With the default handler the engine stops between tasks. A user's own may want the call to go
/// on, so it is run between loops, and stops the call by raising.
class CtrlCWatch {
 public:
  CtrlCWatch();
  CtrlCWatch(const CtrlCWatch&) = delete;
  CtrlCWatch& operator=(const CtrlCWatch&) = delete;
  ~CtrlCWatch();

 private:
  std::optional<InterruptScope> scope_;
};

void bind_ctrl_c();

}  // namespace nearhop::python
