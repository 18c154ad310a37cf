// Internal: cuts rows into tasks of equal work.
#pragma once

#include <nearhop/engine/context.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/ops/spgemm/rows.h>

#include <cstdint>
#include <numeric>

namespace nearhop {

/// The tasks depend on the thread count, which is harmless: a row is never split, so one thread
/// makes all of its sums.
class Workload {
 public:
  /// work_of(dst) is in multiply-adds, and itself reads about `reads` numbers.
  template <class WorkOf>
  Workload(const Context& context, std::int64_t num_rows, std::int64_t reads, const WorkOf& work_of)
      : before_(context.scratch<std::int64_t>(num_rows + 1)) {
    std::int64_t* const work = before_.data();
    work[0] = 0;
    parallel_each(num_rows, reads, [=](std::int64_t dst) { work[dst + 1] = work_of(dst); });
    std::inclusive_scan(before_.begin(), before_.end(), before_.begin());
    plan_tasks();
  }

  std::int64_t num_rows() const { return before_.size() - 1; }
  std::int64_t total() const { return before_[num_rows()]; }
  std::int64_t of(std::int64_t dst) const { return before_[dst + 1] - before_[dst]; }
  /// For each row, and for one more, the work in all earlier rows.
  const std::int64_t* before() const { return before_.data(); }
  /// The row that holds a unit of work, numbered from 0 up to total().
  std::int64_t row_at(std::int64_t unit) const;

  std::int64_t num_tasks() const { return num_tasks_; }
  std::int64_t num_workers() const { return num_workers_; }
  RowRange task(std::int64_t index) const { return {first_row(index), first_row(index + 1)}; }

 private:
  void plan_tasks();
  std::int64_t cost_before(std::int64_t dst) const;
  std::int64_t first_row(std::int64_t task) const;

  Buffer<std::int64_t> before_;  // the work in all earlier rows
  std::int64_t task_cost_ = 0;
  std::int64_t num_tasks_ = 0;
  std::int64_t num_workers_ = 0;
};

/// Whether it pays for each worker to hold an array with a slot per column, to speed up `work`
/// multiply-adds. Where it does not they use hash tables, and so scratch memory follows the work.
bool affords_dense_rows(std::int64_t work, std::int64_t columns, std::int64_t num_workers);

}  // namespace nearhop
