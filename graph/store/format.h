// Internal: the layout of a graph store, as docs/formats.md gives it, and how one is checked.
#pragma once

#include <nearhop/engine/file.h>
#include <nearhop/engine/shape.h>
#include <nearhop/graph/store.h>

#include <array>
#include <bit>

namespace nearhop {

static_assert(std::endian::native == std::endian::little, "a store is read in place");

/// The first byte is not text, so that no edge list begins like this.
inline constexpr std::array<char, 8> kStoreMagic{'\x89', 'N', 'H', 'G', 'R', 'A', 'P', 'H'};
inline constexpr std::int64_t kStoreVersion = 1;

struct StoreHeader {
  std::array<char, 8> magic = kStoreMagic;
  std::int64_t version = kStoreVersion;
  std::uint64_t checksum = 0;  // of all that follows it
  std::int64_t num_src = 0;
  std::int64_t num_dst = 0;
  std::int64_t num_edges = 0;
  std::int64_t weight_bytes = 0;  // of each: 0, 4 or 8
  std::int64_t num_ids = 0;
  std::int64_t id_bytes = 0;
  std::int64_t is_bipartite = 0;
  std::int64_t num_source_ids = 0;
  std::int64_t pairing = 0;
  std::int64_t rows = 0;
  std::int64_t merged_rows = 0;
  std::int64_t self_loops = 0;
  std::int64_t lists_both_directions = 0;

  // Where the arrays are. Each depends only on those before it, so a store can be written in order.
  static std::int64_t id_text_at() { return sizeof(StoreHeader); }
  std::int64_t id_offsets_at() const { return after(id_text_at(), id_bytes); }
  std::int64_t row_offsets_at() const { return after(id_offsets_at(), 8 * (num_ids + 1)); }
  std::int64_t src_at() const { return after(row_offsets_at(), 8 * (num_dst + 1)); }
  std::int64_t weights_at() const { return after(src_at(), 4 * num_edges); }
  std::int64_t file_bytes() const { return weights_at() + weight_bytes * num_edges; }

  StoreInfo info() const;

 private:
  static std::int64_t after(std::int64_t at, std::int64_t bytes) {
    return round_up(at + bytes, 64);
  }
};
static_assert(sizeof(StoreHeader) == 128);

/// There is an id for each node of a square graph, or for each source and then each destination.
inline bool can_name(std::int64_t num_ids, NodeCounts nodes) {
  return num_ids == nodes.num_src + nodes.num_dst ||
         (num_ids == nodes.num_src && num_ids == nodes.num_dst);
}

std::uint64_t store_checksum(const File& file);

/// Throws FileError unless the file matches its checksum and its arrays are valid. A checksum finds
/// accidents only, so the arrays are checked as if there were none.
StoreHeader verify_store(const File& file);

}  // namespace nearhop
