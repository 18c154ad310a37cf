// Internal: makes a graph from rows whose sizes are not known, in parallel and within a budget.
#pragma once

#include <nearhop/graph/graph.h>
#include <nearhop/ops/spgemm/budget.h>
#include <nearhop/ops/spgemm/rows.h>
#include <nearhop/ops/spgemm/workload.h>

#include <functional>
#include <memory>
#include <vector>

namespace nearhop {

enum class Assembly : std::uint8_t {
  /// Asks for each row's size, allocates the graph, and has the rows written straight into it.
  kCountThenFill,
  /// For rows that cost more to count than to copy: makes each once, and joins them at the end.
  /// That holds the entries twice, so it gives way to counting where the budget has no room.
  kStageThenJoin,
};

struct AssemblyOptions {
  std::string_view where;
  Assembly method;
  std::int64_t num_src;
  bool has_weights;
  std::optional<std::int64_t> memory_limit;
  std::int64_t most_entries;
  /// A lower bound on the entries. Asked for only if `most_entries` would not fit.
  std::function<std::int64_t()> least_entries;
};

template <class T>
using MakeRowSource = std::function<std::unique_ptr<RowSource<T>>()>;

/// Calls make_source() once for each worker, on that worker's thread. T is float or double.
template <class T>
Graph assemble(const Context& context, const Workload& work, const AssemblyOptions& options,
               const MakeRowSource<T>& make_source);

}  // namespace nearhop
