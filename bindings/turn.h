// Keeps Python's threads from corrupting the engine's tensors, whose gradients have no lock.
//
// Any number of threads may compute with tensors at once. One that changes a gradient, a parameter
// or a module has them all to itself.
#pragma once

#include <cstdint>

#include "gil.h"

namespace nearhop::python {

enum class Access : std::uint8_t { kNone, kRead, kChange };

/// Must be taken without the GIL. A thread's turns nest, but a change within a read is refused.
class Turn {
 public:
  explicit Turn(Access access);
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn();

 private:
  Access outer_;
};

/// Within a turn to change, lets other threads have theirs. Also made and ended without the GIL.
class Pause {
 public:
  Pause();
  Pause(const Pause&) = delete;
  Pause& operator=(const Pause&) = delete;
  ~Pause();
};

/// These run `work` in its turn, without the GIL.
template <class Work>
auto reading(const Work& work) {
  return without_gil([&] {
    const Turn turn(Access::kRead);
    return work();
  });
}

template <class Work>
auto changing(const Work& work) {
  return without_gil([&] {
    const Turn turn(Access::kChange);
    return work();
  });
}

}  // namespace nearhop::python
