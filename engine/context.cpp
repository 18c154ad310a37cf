#include <nearhop/engine/context.h>
#include <nearhop/engine/executor/recorder.h>
#include <nearhop/engine/interrupt.h>
#include <nearhop/engine/stream.h>

#include <algorithm>
#include <vector>

namespace nearhop {
namespace {

thread_local const ContextScope* innermost_scope = nullptr;

// The devices that a call of run_lasting() has used.
class LastingWork {
 public:
  LastingWork() : outer_(std::exchange(innermost, this)) {}
  LastingWork(const LastingWork&) = delete;
  LastingWork& operator=(const LastingWork&) = delete;
  ~LastingWork() { innermost = outer_; }

  static inline thread_local LastingWork* innermost = nullptr;
  std::vector<Device> devices;

 private:
  LastingWork* outer_;
};

}  // namespace

Context Context::current(Device device) {
  const ContextScope* scope = innermost_scope;
  while (scope != nullptr && scope->context_.device() != device) scope = scope->outer_;
  LastingWork* const lasting = LastingWork::innermost;
  if (lasting == nullptr && scope != nullptr) return scope->context_;
  if (lasting != nullptr && std::ranges::count(lasting->devices, device) == 0) {
    lasting->devices.push_back(device);
  }
  return {scope != nullptr ? scope->context_.stream() : Stream{.device = device},
          default_allocator(device)};
}

ContextScope::ContextScope(Context context)
    : context_(context), outer_(std::exchange(innermost_scope, this)) {}

ContextScope::~ContextScope() { innermost_scope = outer_; }

void run_lasting(const std::function<void()>& make) {
  const executor::Recorder::Pause pause;
  const LastingWork work;
  const NoCallbacks no_callbacks;
  make();
  for (const Device device : work.devices) synchronize(device);
}

}  // namespace nearhop
