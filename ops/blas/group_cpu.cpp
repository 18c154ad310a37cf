// One stable counting sort, which carries the values along. For a matrix that is used once, that
// takes half the time of sort_edges(), which also sorts each row and leaves a permutation to apply.
#include <nearhop/engine/machine.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/ops/blas/kernels.h>

#include <cstring>
#include <utility>

namespace nearhop::cpu {
namespace {

// `next` holds the place of each row's next entry.
template <class T>
void scatter_entries(const GroupEntriesArgs args, std::int64_t begin, std::int64_t end,
                     std::int64_t* next) {
  constexpr std::int64_t kAhead = 16;
  const auto* const values = static_cast<const T*>(args.values);
  auto* const grouped = static_cast<T*>(args.grouped_values);
  const bool is_cached = args.count * std::int64_t{sizeof(T) + sizeof(NodeId)} < cache_sizes().core;
  const std::int64_t prefetching_end = is_cached ? begin : end - 2 * kAhead;
  for (std::int64_t e = begin; e < end; ++e) {
    if (e < prefetching_end) {
      __builtin_prefetch(next + args.rows[e + 2 * kAhead]);
      const std::int64_t later = next[args.rows[e + kAhead]];
      __builtin_prefetch(args.grouped_cols + later, 1);
      __builtin_prefetch(grouped + later, 1);
    }
    const std::int64_t place = next[args.rows[e]]++;
    args.grouped_cols[place] = args.cols[e];
    std::memcpy(grouped + place, values + e, sizeof(T));
  }
}

}  // namespace

void group_entries(const Context& context, const GroupEntriesArgs& args) {
  // The result does not depend on the parts. Each needs a count for each row, and must repay it.
  const std::int64_t num_rows = args.num_rows;
  const std::int64_t parts =
      std::clamp<std::int64_t>(args.count / std::max(num_rows, grain_for(1)), 1, num_threads());
  const auto places = context.scratch<std::int64_t>(parts * num_rows);
  const auto for_each_part = [&](const auto& work) {
    run_workers(parts, [&](TaskQueue& queue) {
      while (const auto part = queue.next()) {
        work(args.count * *part / parts, args.count * (*part + 1) / parts,
             places.data() + *part * num_rows);
      }
    });
  };
  for_each_part(
      [num_rows, rows = args.rows](std::int64_t begin, std::int64_t end, std::int64_t* counts) {
        std::fill_n(counts, num_rows, 0);
        for (std::int64_t e = begin; e < end; ++e) ++counts[rows[e]];
      });
  std::int64_t place = 0;
  for (std::int64_t row = 0; row < num_rows; ++row) {
    args.offsets[row] = place;
    for (std::int64_t part = 0; part < parts; ++part) {
      place += std::exchange(places[part * num_rows + row], place);
    }
  }
  args.offsets[num_rows] = place;
  const auto scatter = dispatch_bits(args.dtype, []<class T>() { return &scatter_entries<T>; });
  for_each_part([&](std::int64_t begin, std::int64_t end, std::int64_t* next) {
    scatter(args, begin, end, next);
  });
}

}  // namespace nearhop::cpu
