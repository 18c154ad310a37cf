#include <nearhop/engine/interrupt.h>
#include <nearhop/engine/watched_loop.h>

#include <thread>
#include <utility>

namespace nearhop {
namespace {

constexpr int kMostTinyLoops = 64;

thread_local const InterruptScope* innermost = nullptr;
thread_local int callback_bans = 0;

}  // namespace

void check_interrupt() {
  const InterruptScope* const scope = innermost;
  if (scope == nullptr || scope->interrupt_ == nullptr) return;
  Interrupt& interrupt = *scope->interrupt_;
  if (interrupt.is_requested_) throw Interrupted();
  if (scope->is_task_) return;
  if (interrupt.on_long_work_ != nullptr) std::exchange(interrupt.on_long_work_, nullptr)();
  if (interrupt.callback_ != nullptr && callback_bans == 0) {
    const Uninterruptible not_again;
    interrupt.callback_.exchange(nullptr)();
  }
}

void Interrupt::request() {
  is_requested_ = true;
  ++requests_running_;
  if (const WatchedLoop* const loop = loop_) loop->drain();
  --requests_running_;
}

void Interrupt::reset(Callback on_long_work) {
  on_long_work_ = on_long_work;
  tiny_loops_ = 0;
  is_requested_.store(false, std::memory_order_relaxed);
  callback_.store(nullptr, std::memory_order_relaxed);
}

InterruptScope::InterruptScope(Interrupt* interrupt, bool is_task)
    : interrupt_(interrupt), is_task_(is_task), outer_(std::exchange(innermost, this)) {}

InterruptScope::~InterruptScope() { innermost = outer_; }

NoCallbacks::NoCallbacks() { ++callback_bans; }
NoCallbacks::~NoCallbacks() { --callback_bans; }

WatchedLoop::WatchedLoop(std::span<TaskQueue::Lane> lanes, std::int64_t num_tasks)
    : lanes_(lanes), num_tasks_(num_tasks) {
  const InterruptScope* const scope = innermost;
  // A destructor that cleans up after an exception cannot take a second one.
  if (scope == nullptr || scope->interrupt_ == nullptr || std::uncaught_exceptions() > 0) return;
  interrupt_ = scope->interrupt_;
  if (scope->is_task_) return;
  const bool is_tiny = num_tasks == 1 && interrupt_->on_long_work_ != nullptr &&
                       ++interrupt_->tiny_loops_ <= kMostTinyLoops;
  if (!is_tiny) check_interrupt();
  if (num_tasks == 1) return;
  const WatchedLoop* none = nullptr;
  can_be_drained_ = interrupt_->loop_.compare_exchange_strong(none, this);
  if (can_be_drained_ && interrupt_->is_requested_) drain();
}

WatchedLoop::~WatchedLoop() {
  if (!can_be_drained_) return;
  interrupt_->loop_ = nullptr;
  // A request on another thread may still be writing to the lanes.
  while (interrupt_->requests_running_ > 0) std::this_thread::yield();
}

void WatchedLoop::work(TaskQueue queue, const std::function<void(TaskQueue&)>& worker) const {
  // A lone task is just serial code on the caller's thread.
  if (num_tasks_ == 1) return worker(queue);
  const InterruptScope scope(interrupt_, true);
  worker(queue);
}

void WatchedLoop::drain() const {
  for (TaskQueue::Lane& lane : lanes_) lane.taken = num_tasks_;
}

void WatchedLoop::finish() const {
  if (can_be_drained_ && interrupt_->is_requested_) throw Interrupted();
}

}  // namespace nearhop
