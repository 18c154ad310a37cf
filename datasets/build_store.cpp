// How much memory and disk a build takes, and how a limit is shared out.
#include <nearhop/datasets/ingest/bounded.h>
#include <nearhop/datasets/ingest/id_table.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/machine.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/engine/resident.h>
#include <nearhop/graph/pairs/sort.h>
#include <nearhop/graph/store/format.h>

#include <map>
#include <mutex>

namespace nearhop {
namespace {

constexpr std::int64_t kLeastRoom = 8 << 20;

// For files' buffers, code that has not run yet, the unused ends of huge pages, and each thread's
// stack and scratch memory.
std::int64_t reserved_bytes() { return (10 << 20) + num_threads() * (kPairSortBytes + (1 << 20)); }

std::int64_t room_within(const StoreOptions& options, std::int64_t buffer_bytes) {
  // Without a limit, leave as much again for the files' pages and for other programs.
  const std::int64_t spare = std::max(memory_room() / 2, kLeastRoom);
  if (!options.memory_limit) return spare;
  const std::int64_t held = trimmed_resident_bytes() + reserved_bytes();
  const std::int64_t room = *options.memory_limit - held - buffer_bytes;
  // With an eighth for the source's buffers, and rounded up so that the printed figure is enough.
  const std::int64_t enough =
      std::max((held + kLeastRoom) * 8 / 7, held + kLeastRoom + buffer_bytes);
  require<OutOfMemory>(room >= kLeastRoom, "memory limit",
                       "{} is too little; building a graph store on {} threads needs about {}",
                       format_bytes(static_cast<double>(*options.memory_limit)), num_threads(),
                       format_bytes(1.05 * static_cast<double>(enough)));
  return std::min(room, spare);
}

// The ids with the least hashes, which are a fair sample of the distinct ones.
class IdSample {
 public:
  void add(std::span<const std::string_view> ids, Side side) {
    std::vector<std::pair<std::uint64_t, std::int64_t>> found;
    const std::uint64_t bound = bound_;
    for (const std::string_view id : ids) {
      if (const auto hash = hash_id(id, side); hash < bound) found.emplace_back(hash, id.size());
    }
    const std::scoped_lock lock(mutex_);
    for (const auto& [hash, length] : found) {
      if (hash < bound_) lengths_.try_emplace(hash, length);
      if (std::ssize(lengths_) <= kSize) continue;
      bound_ = lengths_.rbegin()->first;
      lengths_.erase(bound_);
    }
  }

  void estimate(InputSize& size) const {
    const double scale = 0x1p64 / static_cast<double>(bound_);
    std::int64_t bytes = 0;
    for (const auto& [hash, length] : lengths_) bytes += length;
    size.num_ids = static_cast<std::int64_t>(scale * static_cast<double>(lengths_.size()));
    size.id_bytes = static_cast<std::int64_t>(scale * static_cast<double>(bytes));
  }

 private:
  static constexpr std::int64_t kSize = 8192;

  std::mutex mutex_;
  std::map<std::uint64_t, std::int64_t> lengths_;
  std::atomic<std::uint64_t> bound_{~std::uint64_t{0}};
};

}  // namespace

StoreInfo build_store(EdgeSource& source, const std::filesystem::path& path,
                      const StoreOptions& options) {
  return build_store_in(room_within(options, source.options().buffer_bytes), source, path, options);
}

StoreInfo build_store(const GraphStore& source, const std::filesystem::path& path,
                      const StoreOptions& options) {
  return build_store_in(room_within(options, 0), source, path, options);
}

InputSize survey(EdgeSource& source, const BuildProgress& progress) {
  IdSample sample;
  const Side target = source.is_bipartite() ? Side::kTarget : Side::kSource;
  const EdgeSource::Consume add = [&](const EdgeBatch& batch, int /*worker*/) {
    for (const auto& ids : {batch.src, batch.src_nodes}) sample.add(ids, Side::kSource);
    for (const auto& ids : {batch.dst, batch.dst_nodes}) sample.add(ids, target);
  };
  while (source.read_round(add)) {
    if (progress) progress("reading", source.progress());
  }
  InputSize size{.rows = source.summary().rows, .is_weighted = source.is_weighted()};
  sample.estimate(size);
  return size;
}

BuildNeeds build_needs(const InputSize& size, Pairing pairing) {
  const StoreHeader store{.num_dst = size.num_ids,
                          .num_edges = size.rows * (pairing == Pairing::kUndirected ? 2 : 1),
                          .weight_bytes = size.is_weighted ? 4 : 0,
                          .num_ids = size.num_ids,
                          .id_bytes = size.id_bytes};
  const std::int64_t record = 8 + store.weight_bytes;
  const std::int64_t rows = record * size.rows;
  const std::int64_t sorted = record * store.num_edges;
  const std::int64_t ids = store.row_offsets_at() + 4 * size.num_ids;
  const std::int64_t id_table = IdTable::peak_bytes(size.num_ids, size.id_bytes);
  // Rows that are kept as they are carry their places through the sort, and into the graph.
  const std::int64_t order = pairing == Pairing::kAsGiven ? 4 * size.rows : 0;
  const std::int64_t graph = store.file_bytes() - store.row_offsets_at() + order;
  const std::int64_t sorting =
      order > 0 ? rows + 3 * order + graph : sorted + std::max(rows, graph);
  const std::int64_t peak = ids + std::max(rows + id_table, sorting + size.id_bytes);
  return {.memory = peak + peak / 8 + reserved_bytes(),
          .graph_memory = store.file_bytes() + order,
          .least_memory = reserved_bytes() + kLeastRoom,
          .scratch_disk = rows + std::max(sorted, 24 * size.num_ids + size.id_bytes),
          .store_disk = store.file_bytes()};
}

}  // namespace nearhop
