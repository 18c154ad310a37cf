#include "turn.h"

#include <nearhop/engine/error.h>
#include <pthread.h>

#include <mutex>
#include <shared_mutex>

namespace nearhop::python {
namespace {

thread_local Access held = Access::kNone;
thread_local std::shared_mutex* locked = nullptr;

std::shared_mutex* mutex = nullptr;

// A forked child gets a new one, since the threads that held the parent's are gone.
std::shared_mutex* the_mutex() {
  static std::once_flag once;
  std::call_once(once, [] {
    const auto renew = [] { mutex = new std::shared_mutex; };
    renew();
    pthread_atfork(nullptr, nullptr, renew);
  });
  return mutex;
}

void lock(Access access) {
  locked = the_mutex();
  access == Access::kRead ? locked->lock_shared() : locked->lock();
  held = access;
}

void unlock() {
  held == Access::kRead ? locked->unlock_shared() : locked->unlock();
  held = Access::kNone;
}

}  // namespace

Turn::Turn(Access access) : outer_(held) {
  if (outer_ == Access::kRead && access == Access::kChange) {
    throw InvalidArgument(
        "propagate: message must not run a backward pass, or change a tensor or a module");
  }
  if (outer_ == Access::kNone) lock(access);
  held = access;
}

Turn::~Turn() {
  if (outer_ == Access::kNone) unlock();
  held = outer_;
}

Pause::Pause() { unlock(); }
Pause::~Pause() { lock(Access::kChange); }

}  // namespace nearhop::python
