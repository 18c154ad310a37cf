// Each thread owns some rows of the total, reads the whole index, and adds what falls to it. A row
// then gets its terms in their given order at any thread count, with no sorting and no atomics.
#include <nearhop/engine/parallel.h>
#include <nearhop/ops/index/kernels.h>

#include <array>

namespace nearhop::cpu {
namespace {

// Neighbouring rows have one owner, so that threads share no cache line.
std::int64_t owner_of(std::int64_t row, std::int64_t owners) {
  const std::uint32_t hash = static_cast<std::uint32_t>(row / 16) * 0x9E3779B1U;
  return static_cast<std::int64_t>((hash * static_cast<std::uint64_t>(owners)) >> 32U);
}

void add_share(const ScatterAddArgs& args, std::int64_t owner, std::int64_t owners) {
  constexpr std::int64_t kChunk = 2048;
  std::array<std::int64_t, kChunk> from;
  std::array<std::int64_t, kChunk> to;
  const MutableRows total = args.total.listed(to.data());
  const Rows x = args.x.listed(from.data());
  for (std::int64_t begin = 0; begin < args.count; begin += kChunk) {
    std::int64_t count = 0;
    for (std::int64_t i = begin; i < std::min(begin + kChunk, args.count); ++i) {
      from[count] = i;
      to[count] = args.total.index[i];
      count += owner_of(to[count], owners) == owner ? 1 : 0;
    }
    combine({args.dtype, Combine::kAdd, count, total, total, x});
  }
}

}  // namespace

void scatter_add(const Context& /*context*/, const ScatterAddArgs& args) {
  // With more owners than this, reading the index would be most of the work.
  const std::int64_t useful = std::min(args.x.cols / 4, args.count / grain_for(args.x.cols) / 3);
  const std::int64_t owners = std::clamp<std::int64_t>(useful, 1, num_threads());
  if (owners == 1)
    return combine({args.dtype, Combine::kAdd, args.count, args.total, args.total, args.x});
  run_workers(owners, [&](TaskQueue& queue) {
    while (const auto owner = queue.next()) add_share(args, *owner, owners);
  });
}

}  // namespace nearhop::cpu
