#include <nearhop/engine/dispatch.h>
#include <nearhop/engine/executor/replay.h>
#include <nearhop/engine/gpu/runtime.h>
#include <nearhop/engine/machine.h>
#include <nearhop/graph/communities.h>
#include <nearhop/graph/schedule.h>

#include <atomic>

namespace nearhop {
namespace {

// One pass through a three-layer model is not yet reuse.
constexpr int kUsesBeforeScheduling = 3;
// The schedule is found on the CPU, which takes as long as many more of a GPU's passes.
constexpr int kGpuUsesBeforeScheduling = 32;

// A GPU's processors each see too many rows at once for their own caches to matter.
CacheSizes caches_of(Device device) {
  if constexpr (kHasGpu) {
    if (!device.is_cpu()) {
      // Large chips keep a copy of a line in each half of L2.
      const std::int64_t bytes = gpu::info_of(device).cache_bytes / 2;
      return {bytes / 2, bytes};
    }
  }
  return cache_sizes();
}

// The cost of the misses in both caches, in reads from the shared one per edge, at a usual width.
double miss_cost(const Locality& locality, CacheSizes cache) {
  constexpr double kRowBytes = 512;
  constexpr double kMemoryOverShared = 3;
  return locality.miss_share(static_cast<double>(cache.core) / kRowBytes) +
         locality.miss_share(static_cast<double>(cache.shared) / kRowBytes) * kMemoryOverShared;
}

const Tensor& suggestion_for(const Structure& structure, const Tensor& order = {}) {
  return structure.memo().get("suggested_schedule", [&] { return order; });
}

Buffer<NodeId> rows_among(const Tensor& order, std::int64_t num_rows) {
  Buffer<NodeId> rows(num_rows);
  std::copy_if(order.data<NodeId>(), order.data<NodeId>() + order.numel(), rows.begin(),
               [&](NodeId node) { return node < num_rows; });
  return rows;
}

}  // namespace

void suggest_schedule(const Structure& structure, const Tensor& order) {
  suggestion_for(structure, order);
}

const Locality& natural_locality(const Structure& structure) {
  return structure.memo().get("natural_locality", [&] { return Locality(CsrView(structure)); });
}

const RowSchedule& row_schedule(const Structure& structure) {
  return structure.memo().get("row_schedule", [&]() -> RowSchedule {
    const CacheSizes cache = caches_of(structure.device());
    const auto copy = structure.device().is_cpu() ? nullptr : structure.to(Device{});
    const Structure& on_cpu = copy != nullptr ? *copy : structure;
    const CsrView csr(on_cpu);
    const Locality& natural = natural_locality(on_cpu);
    // No order avoids the first read of each source. A new one must also make up for scattering
    // the rows of the output.
    const double unavoidable = natural.miss_share(static_cast<double>(csr.num_src)) * 4;
    const double to_beat = 0.9 * miss_cost(natural, cache);
    const Tensor& suggested = suggestion_for(structure);
    const bool has_order = suggested.defined() || csr.num_src == csr.num_dst;
    if (!has_order || 1.25 * unavoidable >= to_beat) return {{}, natural};
    Buffer<NodeId> order =
        suggested.defined() ? rows_among(suggested, csr.num_dst) : community_order(csr);
    const Locality locality(csr, order);
    if (miss_cost(locality, cache) >= to_beat) return {{}, natural};
    return {std::move(order), locality};
  });
}

bool earns_schedule(const Structure& structure, std::int64_t row_bytes) {
  if (structure.num_src() * row_bytes <= 2 * caches_of(structure.device()).core) return false;
  if (executor::is_replaying() || suggestion_for(structure).defined()) return true;
  const auto& uses = structure.memo().get(
      "large_uses", [] { return std::make_unique<std::atomic<std::int64_t>>(0); });
  return uses->fetch_add(1, std::memory_order_relaxed) >=
         (structure.device().is_cpu() ? kUsesBeforeScheduling : kGpuUsesBeforeScheduling);
}

}  // namespace nearhop
