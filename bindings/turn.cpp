#include "turn.h"

#include <nearhop/engine/error.h>
#include <pthread.h>

#include <mutex>

namespace nearhop::python {
namespace {

thread_local Access held = Access::kNone;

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

}  // namespace

Turn::Turn(Access access) : outer_(held), mutex_(the_mutex()) {
  if (outer_ == Access::kRead && access == Access::kChange) {
    throw InvalidArgument(
        "propagate: message must not run a backward pass, or change a tensor or a module");
  }
  if (outer_ == Access::kNone) access == Access::kRead ? mutex_->lock_shared() : mutex_->lock();
  held = access;
}

Turn::~Turn() {
  if (outer_ == Access::kNone) held == Access::kRead ? mutex_->unlock_shared() : mutex_->unlock();
  held = outer_;
}

}  // namespace nearhop::python
