// Internal: gives each distinct id a provisional number, from many threads at once.
//
// The table is in shards, each with a lock. A thread hashes some thousands of ids, groups them by
// shard, and looks up a whole group under one lock, prefetching ahead. A short id lies in its slot,
// and so costs one cache miss.
#pragma once

#include <nearhop/datasets/edge_source.h>
#include <nearhop/datasets/ingest/sorted_ids.h>
#include <nearhop/graph/pairs/pair.h>

#include <atomic>
#include <memory>

namespace nearhop {

class IdTable {
 public:
  explicit IdTable(bool is_bipartite);
  IdTable(const IdTable&) = delete;
  IdTable& operator=(const IdTable&) = delete;
  ~IdTable();

  /// Thread-safe. Writes a record for each row, whose key is PairKeys() of provisional numbers.
  template <class Pair>
  void add(const EdgeBatch& batch, Pair* rows);

  /// The rest may be called only while no add() is running.
  std::int64_t size() const;
  std::int64_t text_bytes() const;
  /// Leaves the table empty, and starts its numbers again.
  SortedIds take_sorted();

  /// The most memory that it takes to collect and sort so many ids.
  static std::int64_t peak_bytes(std::int64_t num_ids, std::int64_t text_bytes);

 private:
  class Shard;

  void number(std::span<const std::string_view> ids, Side side, std::uint32_t* numbers);

  std::int64_t shards_per_side_;
  std::vector<Shard> shards_;
  std::atomic<std::int64_t> numbers_issued_{0};
};

}  // namespace nearhop
