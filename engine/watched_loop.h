// How run_workers answers to an Interrupt. A request empties the loop's lanes, so that workers pay
// nothing for being stoppable.
#pragma once

#include <nearhop/engine/interrupt.h>
#include <nearhop/engine/parallel.h>

namespace nearhop {

class WatchedLoop {
 public:
  /// Throws if a request came before. A loop within a task runs to its end.
  WatchedLoop(std::span<TaskQueue::Lane> lanes, std::int64_t num_tasks);
  WatchedLoop(const WatchedLoop&) = delete;
  WatchedLoop& operator=(const WatchedLoop&) = delete;
  ~WatchedLoop();

  /// Runs one of the loop's workers on this thread.
  void work(TaskQueue queue, const std::function<void(TaskQueue&)>& worker) const;
  void drain() const;
  /// Throws if tasks may have been left out.
  void finish() const;

 private:
  std::span<TaskQueue::Lane> lanes_;
  std::int64_t num_tasks_;
  Interrupt* interrupt_ = nullptr;
  bool can_be_drained_ = false;
};

}  // namespace nearhop
