#include <nearhop/engine/machine.h>
#include <nearhop/ops/spgemm/workload.h>

#include <algorithm>

namespace nearhop {
namespace {

// All in multiply-adds.
constexpr std::int64_t kRowOverhead = 16;
constexpr std::int64_t kLeastPerWorker = 1 << 14;
constexpr std::int64_t kLeastPerTask = 1 << 12;
constexpr std::int64_t kMostPerTask = 1 << 18;

constexpr std::int64_t kTasksPerWorker = 16;

}  // namespace

void Workload::plan_tasks() {
  const std::int64_t cost = cost_before(num_rows());
  num_workers_ = std::clamp<std::int64_t>(cost / kLeastPerWorker, 1, num_threads());
  const std::int64_t fewest =
      num_workers_ > 1 ? std::min(num_workers_ * kTasksPerWorker, cost / kLeastPerTask) : 1;
  num_tasks_ = std::min(std::max(fewest, cost / kMostPerTask), num_rows());
  task_cost_ = ceil_div(cost, std::max<std::int64_t>(num_tasks_, 1));
}

std::int64_t Workload::cost_before(std::int64_t dst) const {
  return before_[dst] + kRowOverhead * dst;
}

std::int64_t Workload::first_row(std::int64_t task) const {
  const auto is_earlier = [&](const std::int64_t& entry) {
    return cost_before(&entry - before_.data()) < task * task_cost_;
  };
  return std::partition_point(before_.begin(), before_.end() - 1, is_earlier) - before_.begin();
}

std::int64_t Workload::row_at(std::int64_t unit) const {
  return std::ranges::upper_bound(before_, unit) - before_.begin() - 1;
}

bool affords_dense_rows(std::int64_t work, std::int64_t columns, std::int64_t num_workers) {
  constexpr std::int64_t kSlotsPerProduct = 4;
  // At up to 8 bytes a slot, a sixteenth of the memory.
  const std::int64_t most_slots = memory_limit() / 128;
  const std::int64_t slots = columns * num_workers;
  return slots / kSlotsPerProduct <= work && slots <= most_slots;
}

}  // namespace nearhop
