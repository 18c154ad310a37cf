// Stopping a long call from outside it, as Ctrl-C does in Python.
//
// Parallel loops stop by themselves, between tasks. A long serial loop calls check_interrupt(), and
// a change that must not be left half made holds an Uninterruptible.
#pragma once

#include <atomic>
#include <exception>

namespace nearhop {

/// Not an Error, so that code which recovers from those lets it pass.
class Interrupted : public std::exception {
 public:
  const char* what() const noexcept override { return "interrupted"; }
};

/// Throws Interrupted if this thread's work was asked to stop. It costs a few nanoseconds, and may
/// be called from the tasks of a parallel loop.
void check_interrupt();

/// The switch for one thread's work. Any thread may use it, and so may a signal handler.
class Interrupt {
 public:
  using Callback = void (*)();

  /// The running loop hands out no more tasks, and it and all later checks throw Interrupted.
  void request();
  /// The thread calls `callback` at its next check outside a loop. It may throw.
  void call_soon(Callback callback) { callback_ = callback; }
  bool is_requested() const { return is_requested_; }
  /// For reuse, while no thread is in its scope. The thread calls `on_long_work` once, when its
  /// work turns out not to be tiny, so that only then need the owner pay to listen for requests.
  void reset(Callback on_long_work = nullptr);

 private:
  friend class WatchedLoop;
  friend void check_interrupt();

  std::atomic<bool> is_requested_{false};
  std::atomic<Callback> callback_{nullptr};
  std::atomic<const class WatchedLoop*> loop_{nullptr};
  std::atomic<int> requests_running_{0};
  Callback on_long_work_ = nullptr;
  int tiny_loops_ = 0;
};

/// While it lives, this thread's work answers to `interrupt`, or to none if that is null.
class InterruptScope {
 public:
  explicit InterruptScope(Interrupt* interrupt) : InterruptScope(interrupt, false) {}
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;
  ~InterruptScope();

 private:
  friend class WatchedLoop;
  friend void check_interrupt();

  InterruptScope(Interrupt* interrupt, bool is_task);

  Interrupt* interrupt_;
  bool is_task_;
  const InterruptScope* outer_;
};

/// While it lives, a callback waits: this thread is in a state in which it could not use the
/// engine.
class NoCallbacks {
 public:
  NoCallbacks();
  NoCallbacks(const NoCallbacks&) = delete;
  NoCallbacks& operator=(const NoCallbacks&) = delete;
  ~NoCallbacks();
};

/// While it lives, a request waits.
class Uninterruptible : private InterruptScope {
 public:
  Uninterruptible() : InterruptScope(nullptr) {}
};

}  // namespace nearhop
