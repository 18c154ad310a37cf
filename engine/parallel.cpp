#include <nearhop/engine/check.h>
#include <nearhop/engine/machine.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/engine/watched_loop.h>
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>
#include <pthread.h>

#include <cfenv>
#include <chrono>
#include <cmath>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>

namespace nearhop {
namespace {

#ifdef NEARHOP_CHECKS_RACES
constexpr bool kChecksRaces = true;
#else
constexpr bool kChecksRaces = false;
#endif

int default_num_threads() {
  if (kChecksRaces) return 4;
  const int cores = tbb::info::default_concurrency();
  const double quota = ControlGroupLimits::read().cpus.value_or(cores);
  return std::clamp(static_cast<int>(std::ceil(quota)), 1, cores);
}

// An arena of our own leaves the rest of a host program's use of oneTBB alone.
struct Team {
  explicit Team(int threads) : size(threads), arena(threads) {
    if (threads > tbb::info::default_concurrency()) {
      oversubscription.emplace(tbb::global_control::max_allowed_parallelism, threads);
    }
  }

  int size;
  std::optional<tbb::global_control> oversubscription;
  tbb::task_arena arena;
};

std::atomic<bool> is_forked_child{false};

// Loops hold their team by shared pointer, so the thread count may change while they run.
class CurrentTeam {
 public:
  // Never destroyed: at exit, oneTBB may be gone already, and in a forked child its threads are.
  static CurrentTeam& instance() {
    static auto* const current = new CurrentTeam;
    return *current;
  }

  std::shared_ptr<Team> get() {
    const std::scoped_lock lock(mutex_);
    return team_;
  }

  void resize(int threads) {
    const std::scoped_lock lock(mutex_);
    if (threads != team_->size) team_ = std::make_shared<Team>(threads);
  }

 private:
  CurrentTeam() {
    pthread_atfork(nullptr, nullptr, [] { is_forked_child = true; });
  }

  std::mutex mutex_;
  std::shared_ptr<Team> team_ = std::make_shared<Team>(default_num_threads());
};

thread_local const HostThreads* host_threads = nullptr;

// If the host has fewer threads than `workers`, those that it has take the others' tasks.
void run_on_host(const HostThreads& host, int workers, const std::function<void(int)>& work) {
  const HostThreadsScope not_for_nested_loops(nullptr);
  std::fenv_t callers;
  std::fegetenv(&callers);
  std::vector<std::exception_ptr> errors(workers);
  host.run([&](int index) {
    if (index >= workers) return;
    std::fenv_t own;
    std::fegetenv(&own);
    std::fesetenv(&callers);
    try {
      work(index);
    } catch (...) {
      errors[index] = std::current_exception();
    }
    std::fesetenv(&own);
  });
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

// Linux may start a thread on its creator's core, and take 10 ms to move either of them. But a
// thread that wakes goes to an idle core, so the creator takes a nap.
void make_way_for_new_threads(int team_size) {
  static std::atomic<int> started{1};
  if (started.load(std::memory_order_relaxed) >= team_size) return;
  started = team_size;
  std::this_thread::sleep_for(std::chrono::microseconds(50));
}

class NewThreads final : public HostThreads {
 public:
  explicit NewThreads(int count) : count_(count) {}

  void run(const std::function<void(int)>& work) const override {
    std::vector<std::jthread> others(count_ - 1);
    for (int index = 1; index < count_; ++index) others[index - 1] = std::jthread(work, index);
    work(0);
  }

 private:
  int count_;
};

// ThreadSanitizer cannot see how an installed oneTBB orders its threads, but it does see threads
// start and end. Each worker also finds the others' lanes empty: if the first to start took all the
// tasks of a short loop, their races would go unseen.
void run_apart(int workers, std::int64_t num_tasks, const std::function<void(TaskQueue&)>& worker) {
  const std::int64_t each = workers;
  std::vector<TaskQueue::Lane> lanes(workers * each);
  for (TaskQueue::Lane& lane : lanes) lane.taken = num_tasks;
  for (int index = 0; index < workers; ++index) lanes[index * each + index].taken = 0;
  const WatchedLoop loop(lanes, num_tasks);
  run_on_host(NewThreads(workers), workers, [&](int index) {
    loop.work({std::span(lanes).subspan(index * each, each), index, num_tasks}, worker);
  });
  loop.finish();
}

}  // namespace

HostThreadsScope::HostThreadsScope(const HostThreads* threads)
    : outer_(std::exchange(host_threads, threads)) {}
HostThreadsScope::~HostThreadsScope() { host_threads = outer_; }

void set_num_threads(int count) {
  require(count >= 0 && count <= kMaxThreads, "set_num_threads",
          "count must be 0 (the default) to {}, found {}", kMaxThreads, count);
  if (!is_forked_child) CurrentTeam::instance().resize(count > 0 ? count : default_num_threads());
}

int num_threads() { return is_forked_child ? 1 : CurrentTeam::instance().get()->size; }

void run_workers(std::int64_t num_tasks, const std::function<void(TaskQueue&)>& worker,
                 std::int64_t max_workers) {
  if (num_tasks <= 0) return;
  max_workers = std::min(max_workers, num_tasks);
  const auto team = max_workers > 1 && !is_forked_child ? CurrentTeam::instance().get() : nullptr;
  if (team == nullptr || team->size == 1) {
    TaskQueue::Lane lane;
    const WatchedLoop loop({&lane, 1}, num_tasks);
    loop.work({{&lane, 1}, 0, num_tasks}, worker);
    return loop.finish();
  }
  const auto workers = static_cast<int>(std::min<std::int64_t>(team->size, max_workers));
  if (kChecksRaces && host_threads == nullptr) return run_apart(workers, num_tasks, worker);
  std::vector<TaskQueue::Lane> lanes(workers);
  const WatchedLoop loop(lanes, num_tasks);
  const auto work = [&](int index) { loop.work({lanes, index, num_tasks}, worker); };
  // Every thread must round and flush denormals as the caller does now.
  if (host_threads != nullptr) {
    run_on_host(*host_threads, workers, work);
  } else {
    tbb::task_group_context group(tbb::task_group_context::isolated);
    group.capture_fp_settings();
    const auto join_in = [&](int index) {
      if (index == 0) make_way_for_new_threads(team->size);
      work(index);
    };
    team->arena.execute(
        [&] { tbb::parallel_for(0, workers, join_in, tbb::static_partitioner{}, group); });
  }
  loop.finish();
}

}  // namespace nearhop
