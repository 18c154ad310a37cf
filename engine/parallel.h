// Loops over oneTBB's threads.
//
// Callers cut their work by the data alone; the thread count decides only who runs each piece. That
// is what makes results the same at any thread count.
#pragma once

#include <nearhop/engine/shape.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

namespace nearhop {

inline constexpr int kMaxThreads = 1024;

/// 0 restores the default: the cores that this process may run on, capped by its CPU quota.
void set_num_threads(int count);

/// Always 1 in the child of a fork, where the parent's threads no longer exist.
int num_threads();

/// The threads of a host program, which would otherwise compete with ours for the same cores.
class HostThreads {
 public:
  virtual ~HostThreads() = default;
  /// Calls work(i) on each of its threads, numbered from 0, and returns when all have finished.
  virtual void run(const std::function<void(int)>& work) const = 0;
};

/// While it lives, this thread's loops run on at most num_threads() of the host's threads. Null
/// restores our own.
class HostThreadsScope {
 public:
  explicit HostThreadsScope(const HostThreads* threads);
  HostThreadsScope(const HostThreadsScope&) = delete;
  HostThreadsScope& operator=(const HostThreadsScope&) = delete;
  ~HostThreadsScope();

 private:
  const HostThreads* outer_;
};

/// One worker's source of tasks. Among all workers, each number below the count comes up once.
///
/// Worker w of n takes tasks w, w + n, ... and then helps the others. So workers advance through
/// the data together, sharing it in L3, and a repeated loop finds each piece in the same core's
/// cache.
class TaskQueue {
 public:
  struct alignas(64) Lane {
    std::atomic<std::int64_t> taken{0};
  };

  TaskQueue(std::span<Lane> lanes, int worker, std::int64_t num_tasks)
      : lanes_(lanes), worker_(worker), num_tasks_(num_tasks) {}

  /// From 0, and different for each worker of a loop.
  int worker() const { return worker_; }

  std::optional<std::int64_t> next() {
    for (; lanes_drained_ < std::ssize(lanes_); ++lanes_drained_) {
      const std::int64_t lane = (worker_ + lanes_drained_) % std::ssize(lanes_);
      const std::int64_t round = lanes_[lane].taken.fetch_add(1, std::memory_order_relaxed);
      const std::int64_t task = round * std::ssize(lanes_) + lane;
      if (task < num_tasks_) return task;
    }
    return std::nullopt;
  }

 private:
  std::span<Lane> lanes_;
  int worker_;
  std::int64_t num_tasks_;
  std::int64_t lanes_drained_ = 0;
};

/// Runs `worker` on as many threads as there is work for. Each drains the queue, and so can set up
/// its scratch memory once. An exception from any of them is rethrown here. Moving data to another
/// core costs more than it saves on less than about 30 microseconds of work each: hence
/// `max_workers`.
void run_workers(std::int64_t num_tasks, const std::function<void(TaskQueue&)>& worker,
                 std::int64_t max_workers = kMaxThreads);

/// Calls body(begin, end) on [0, grain), [grain, 2 grain), ... up to `count`.
template <class Body>
void parallel_for(std::int64_t count, std::int64_t grain, const Body& body) {
  const auto worker = [&](TaskQueue& queue) {
    while (const auto task = queue.next()) {
      body(*task * grain, std::min(count, (*task + 1) * grain));
    }
  };
  const std::int64_t num_tasks = ceil_div(count, grain);
  run_workers(num_tasks, std::cref(worker), ceil_div(num_tasks, 3));
}

/// The number of items in a task of some microseconds, when each touches `elements` numbers.
constexpr std::int64_t grain_for(std::int64_t elements) {
  constexpr std::int64_t kElementsPerTask = 1 << 15;
  return ceil_div(kElementsPerTask, std::max<std::int64_t>(elements, 1));
}

/// Calls body(index) for each index below `count`; each call touches about `elements` numbers.
template <class Body>
void parallel_each(std::int64_t count, std::int64_t elements, const Body& body) {
  parallel_for(count, grain_for(elements), [&](std::int64_t begin, std::int64_t end) {
    // Nothing can alias a local copy, so what it captured by value stays in registers.
    const Body local = body;
    for (std::int64_t index = begin; index < end; ++index) local(index);
  });
}

/// Calls body(row, col, count) on runs of a matrix's elements. If it is `flat` (no gaps between the
/// rows), runs ignore the ends of rows: `row` is 0, and `col` counts from the first element.
template <class Body>
void parallel_runs(std::int64_t rows, std::int64_t cols, bool flat, const Body& body) {
  if (flat) {
    parallel_for(rows * cols, grain_for(1),
                 [&](std::int64_t begin, std::int64_t end) { body(0, begin, end - begin); });
  } else {
    parallel_each(rows, cols, [&](std::int64_t row) { body(row, 0, cols); });
  }
}

/// Folds the results of body(begin, end) over the pieces of parallel_for, in their order.
template <class T, class Body, class Fold = std::plus<>>
T parallel_reduce(std::int64_t count, std::int64_t grain, T initial, const Body& body,
                  const Fold& fold = {}) {
  std::vector<T> pieces(ceil_div(count, grain));
  parallel_for(count, grain, [&](std::int64_t begin, std::int64_t end) {
    pieces[begin / grain] = body(begin, end);
  });
  for (const T& piece : pieces) initial = fold(initial, piece);
  return initial;
}

/// The lowest index below `count` at which `matches` holds.
template <class Predicate>
std::optional<std::int64_t> find_first(std::int64_t count, const Predicate& matches) {
  const std::int64_t first = parallel_reduce(
      count, grain_for(1), count,
      [&](std::int64_t begin, std::int64_t end) {
        while (begin < end && !matches(begin)) ++begin;
        return begin < end ? begin : count;
      },
      [](std::int64_t a, std::int64_t b) { return std::min(a, b); });
  return first < count ? std::optional(first) : std::nullopt;
}

}  // namespace nearhop
