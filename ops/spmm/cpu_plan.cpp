// Picks the cheapest of a few plans under a model of the caches. The model needs only to rank
// them, so its constants, fitted on one processor, carry over to others.
#include <nearhop/engine/machine.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/graph/schedule.h>
#include <nearhop/ops/spmm/cpu_plan.h>

#include <bit>

namespace nearhop::cpu {
namespace {

// Nanoseconds of one core.
constexpr double kEdgeCost = 0.3;
constexpr double kSegmentCost = 4;
constexpr double kLineCost = 0.2;           // of reading a cache line from L2
constexpr double kFirstLevelSaving = 0.13;  // less, if it is in L1
constexpr double kStraddleCost = 0.06;      // more, if loads cross its ends
constexpr double kSharedLineCost = 0.4;     // more, if it comes from L3
constexpr double kMemoryLineCost = 1.25;    // more again, if it comes from memory
constexpr double kNearCopyCost = 1.5;       // of packing a line that stays in one core's caches
constexpr double kFarCopyCost = 10;         // and one that goes to memory or to another core

// What a source block may take of L1.
constexpr std::int64_t kFirstLevelBytes = 32 << 10;

// Edges times cache lines: about 30 microseconds.
constexpr std::int64_t kWorkPerThread = 48 << 10;

class CostModel {
 public:
  // Without a measured locality, sources are taken to be read at random.
  CostModel(const Gathering& args, const Locality* locality)
      : args_(args),
        locality_(locality),
        item_bytes_(static_cast<std::int64_t>(size_of(args.x.dtype))),
        num_src_(static_cast<double>(args.structure->num_src())),
        num_dst_(static_cast<double>(args.structure->num_dst())),
        num_edges_(static_cast<double>(args.structure->num_edges())) {}

  double operator()(const SpmmPlan& plan) const {
    const bool packs = plan.packing != Packing::kNone;
    const double copies = plan.packing == Packing::kPerThread ? plan.threads : 1;
    const double lines =
        packs ? static_cast<double>(packed_lines(plan.tile)) : lines_in_place(plan.tile);
    // Where it lies, a tile takes as many of the cache's sets as whole rows would.
    const double row_bytes =
        packs ? lines * kCacheLine : static_cast<double>(args_.x.cols * item_bytes_);
    const double core_rows = 0.8 * static_cast<double>(cache_sizes().core) / row_bytes;
    const double shared_rows = 0.7 * static_cast<double>(cache_sizes().shared) / row_bytes / copies;

    double core_misses = miss_share(core_rows);
    double first_level_hits = 0;
    double segments = num_dst_;
    if (const auto block = static_cast<double>(plan.traversal.source_block); block > 0) {
      const double panel_share = std::min(kMaxPanelRows / num_dst_, 1.0 / kMinPanels);
      const double first_reads = 1 / (1 + panel_share * num_edges_ / num_src_);
      core_misses = std::min(
          core_misses, first_reads + (1 - first_reads) * std::max(1 - core_rows / block, 0.0));
      if (block * row_bytes <= kFirstLevelBytes) first_level_hits = 1 - first_reads;
      segments = std::max(std::min(num_dst_ * num_src_ / block, num_edges_), num_dst_);
    }
    const bool straddles =
        !packs && lines * kCacheLine > static_cast<double>(plan.tile * item_bytes_);
    const double line = kLineCost - kFirstLevelSaving * first_level_hits +
                        (straddles ? kStraddleCost : 0) + kSharedLineCost * core_misses +
                        kMemoryLineCost * miss_share(shared_rows);
    const double copied_line = plan.packing == Packing::kPerThread && 3 * num_src_ < shared_rows
                                   ? kNearCopyCost
                                   : kFarCopyCost;
    const auto strips = static_cast<double>(ceil_div(plan.tile, args_.strip_cols));
    const double pass = strips * (num_edges_ * kEdgeCost + segments * kSegmentCost) +
                        num_edges_ * lines * line +
                        (packs ? copies * num_src_ * lines * copied_line : 0);
    return pass * static_cast<double>(ceil_div(args_.x.cols, plan.tile));
  }

  std::int64_t packed_lines(std::int64_t tile) const {
    return ceil_div(tile * item_bytes_, kCacheLine);
  }

  // The narrowest whole number of cache lines that covers the width in as few passes as `lines`.
  std::int64_t even_tile(std::int64_t lines) const {
    const std::int64_t all = packed_lines(args_.x.cols);
    return std::min(args_.x.cols, ceil_div(all, ceil_div(all, lines)) * kCacheLine / item_bytes_);
  }

 private:
  double miss_share(double rows) const {
    return locality_ != nullptr ? locality_->miss_share(rows) : std::max(1 - rows / num_src_, 0.0);
  }

  // A row that does not start on a cache line may reach into one more.
  double lines_in_place(std::int64_t tile) const {
    constexpr int kRows = 16;
    std::int64_t lines = 0;
    for (int row = 0; row < kRows; ++row) {
      const std::int64_t start = reinterpret_cast<std::intptr_t>(args_.x.matrix.data) +
                                 row * args_.x.matrix.ld * item_bytes_;
      lines += ceil_div(start % kCacheLine + tile * item_bytes_, kCacheLine);
    }
    return static_cast<double>(lines) / kRows;
  }

  const Gathering& args_;
  const Locality* locality_;
  std::int64_t item_bytes_;
  double num_src_;
  double num_dst_;
  double num_edges_;
};

}  // namespace

SpmmPlan plan_spmm(const Gathering& args) {
  const Structure& structure = *args.structure;
  const SpmmTuning& tuning = args.tuning;
  const std::int64_t row_bytes = args.x.cols * static_cast<std::int64_t>(size_of(args.x.dtype));
  const bool is_reused = earns_schedule(structure, row_bytes);
  const bool scheduled = tuning.schedule.value_or(is_reused);
  const std::int64_t given_block = args.can_block ? tuning.source_block.value_or(0) : 0;
  // Rows that fit in the caches are no less work for having fewer bits.
  const auto sum_bytes =
      args.x.cols * static_cast<std::int64_t>(size_of(accumulator_of(args.x.dtype)));
  const std::int64_t work =
      (structure.num_edges() + 4 * structure.num_dst()) * ceil_div(sum_bytes, kCacheLine);
  const SpmmPlan plain{
      .traversal = {scheduled, given_block < structure.num_src() ? given_block : 0},
      .tile = std::min(tuning.feature_tile.value_or(args.x.cols), args.x.cols),
      .packing = Packing::kNone,
      .threads =
          static_cast<int>(std::clamp<std::int64_t>(work / kWorkPerThread, 1, num_threads()))};
  if (work < kWorkPerThread || structure.num_edges() <= structure.num_src()) return plain;

  const CostModel cost(args, scheduled ? &row_schedule(structure).locality : nullptr);
  SpmmPlan best = plain;
  // The plain plan needs no scratch memory, so another has to win clearly.
  double lowest = 0.95 * cost(plain);
  const auto consider = [&](SpmmPlan plan) {
    for (const Packing packing : {Packing::kShared, Packing::kPerThread}) {
      plan.packing = packing;
      if (const double candidate = cost(plan); candidate < lowest) {
        lowest = candidate;
        best = plan;
      }
    }
  };
  for (const std::int64_t lines : {cost.packed_lines(args.x.cols), 16L, 8L, 4L, 2L}) {
    SpmmPlan plan = plain;
    if (!tuning.feature_tile) plan.tile = cost.even_tile(lines);
    consider(plan);
    if (!is_reused || !args.can_block || tuning.source_block) continue;
    // Only a dense graph has enough edges from a block that fits in L1.
    for (const std::int64_t bytes : {cache_sizes().core, kFirstLevelBytes}) {
      // A power of two, so that many widths share few of the graph's remembered traversals.
      plan.traversal.source_block = static_cast<std::int64_t>(
          std::bit_floor<std::uint64_t>(bytes / (cost.packed_lines(plan.tile) * kCacheLine)));
      if (plan.traversal.source_block < structure.num_src()) consider(plan);
    }
  }
  return best;
}

}  // namespace nearhop::cpu
