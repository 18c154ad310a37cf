#include <nearhop/engine/machine.h>
#include <nearhop/graph/communities.h>
#include <nearhop/graph/schedule.h>

#include <atomic>

namespace nearhop {
namespace {

// One pass through a three-layer model is not yet reuse.
constexpr int kUsesBeforeScheduling = 3;

// The cost of the misses in both caches, in reads from the shared one per edge, at a usual width.
double miss_cost(const Locality& locality) {
  constexpr double kRowBytes = 512;
  constexpr double kMemoryOverShared = 3;
  const CacheSizes cache = cache_sizes();
  return locality.miss_share(static_cast<double>(cache.core) / kRowBytes) +
         locality.miss_share(static_cast<double>(cache.shared) / kRowBytes) * kMemoryOverShared;
}

}  // namespace

const Locality& natural_locality(const Structure& structure) {
  return structure.memo().get("natural_locality", [&] { return Locality(CsrView(structure)); });
}

const RowSchedule& row_schedule(const Structure& structure) {
  return structure.memo().get("row_schedule", [&]() -> RowSchedule {
    const CsrView csr(structure);
    const Locality& natural = natural_locality(structure);
    // No order avoids the first read of each source. A new one must also make up for scattering
    // the rows of the output.
    const double unavoidable = natural.miss_share(static_cast<double>(csr.num_src)) * 4;
    const double to_beat = 0.9 * miss_cost(natural);
    if (csr.num_src != csr.num_dst || 1.25 * unavoidable >= to_beat) return {{}, natural};
    Buffer<NodeId> order = community_order(csr);
    const Locality locality(csr, order);
    if (miss_cost(locality) >= to_beat) return {{}, natural};
    return {std::move(order), locality};
  });
}

bool earns_schedule(const Structure& structure, std::int64_t row_bytes) {
  if (structure.num_src() * row_bytes <= 2 * cache_sizes().core) return false;
  const auto& uses = structure.memo().get(
      "large_uses", [] { return std::make_unique<std::atomic<std::int64_t>>(0); });
  return uses->fetch_add(1, std::memory_order_relaxed) >= kUsesBeforeScheduling;
}

}  // namespace nearhop
