#include <nearhop/engine/check.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/graph/store/format.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <cstddef>

namespace nearhop {
namespace {

constexpr std::int64_t kChecksumBlock = 256 << 10;
constexpr std::int64_t kItemsPerTask = 1 << 15;
// A few megabytes, if they are of the greatest length.
constexpr std::int64_t kIdsPerCheck = 1 << 10;

void require_sound(bool holds, const File& file, std::string_view what) {
  require<FileError>(holds, file.name(), "the graph store is damaged: {}", what);
}

template <class T>
Buffer<T> read_items(const File& file, std::int64_t at, std::int64_t begin, std::int64_t end) {
  Buffer<T> items(end - begin);
  file.read(at + begin * sizeof(T), items.data(), items.size() * sizeof(T));
  return items;
}

StoreHeader read_header(const File& file) {
  const std::int64_t size = file.size();
  StoreHeader header{.magic = {}};
  file.read(0, &header, std::min<std::int64_t>(size, sizeof header));
  require<FileError>(header.magic == kStoreMagic, file.name(), "it is not a graph store");
  require<FileError>(header.version <= kStoreVersion, file.name(),
                     "the graph store has format version {}, and this nearhop reads version {}",
                     header.version, kStoreVersion);
  const auto within = [](std::int64_t value, std::int64_t most) {
    return value >= 0 && value <= most;
  };
  constexpr std::int64_t kMost = 1L << 56;  // so that no position overflows
  const bool is_undirected = header.pairing == static_cast<int>(Pairing::kUndirected);
  require_sound(
      header.version == kStoreVersion && within(header.num_ids, kMaxNodes) &&
          within(header.num_src, header.num_ids) && within(header.num_dst, header.num_ids) &&
          can_name(header.num_ids, {header.num_src, header.num_dst}) &&
          within(header.num_edges, kMost) && within(header.id_bytes, kMost) &&
          within(header.weight_bytes, 8) && header.weight_bytes % 4 == 0 &&
          within(header.is_bipartite, 1) && within(header.num_source_ids, header.num_ids) &&
          (header.is_bipartite == 1 || header.num_source_ids == header.num_ids) &&
          within(header.pairing, static_cast<int>(Pairing::kUndirected)) &&
          (!is_undirected ||
           (header.num_src == header.num_ids && header.num_dst == header.num_ids)) &&
          within(header.rows, kMost) && within(header.merged_rows, header.rows) &&
          within(header.self_loops, header.num_edges),
      file, "its header contradicts itself");
  require<FileError>(size == header.file_bytes(), file.name(),
                     "the graph store is {}: expected {} bytes, found {}",
                     size < header.file_bytes() ? "cut short" : "damaged", header.file_bytes(),
                     size);
  return header;
}

// The offsets of things `begin` up to `end`, among `count` that share `total` items.
Buffer<std::int64_t> read_offsets(const File& file, std::int64_t at, std::int64_t begin,
                                  std::int64_t end, std::int64_t count, std::int64_t total) {
  auto offsets = read_items<std::int64_t>(file, at, begin, end + 1);
  const std::int64_t first = offsets[0];
  const std::int64_t last = offsets[end - begin];
  require_sound(std::ranges::is_sorted(offsets) && (begin == 0 ? first == 0 : first >= 0) &&
                    (end == count ? last == total : last <= total),
                file, "its offsets are out of order");
  return offsets;
}

void check_ids(const File& file, const StoreHeader& header, std::int64_t begin, std::int64_t end) {
  const auto offsets =
      read_offsets(file, header.id_offsets_at(), begin, end, header.num_ids, header.id_bytes);
  const auto text =
      read_items<char>(file, StoreHeader::id_text_at(), offsets[0], offsets[end - begin]);
  const auto id_at = [&](std::int64_t i) {
    return std::string_view(text.data() + (offsets[i] - offsets[0]), offsets[i + 1] - offsets[i]);
  };
  bool is_sorted = true;
  for (std::int64_t i = 1; i < end - begin; ++i) {
    is_sorted &= begin + i == header.num_source_ids || id_precedes(id_at(i - 1), id_at(i));
  }
  require_sound(is_sorted, file, "its ids are out of order");
}

void check_rows(const File& file, const StoreHeader& header, std::int64_t begin, std::int64_t end) {
  const auto offsets =
      read_offsets(file, header.row_offsets_at(), begin, end, header.num_dst, header.num_edges);
  const std::int64_t end_edge = offsets[end - begin];
  const std::int64_t* row = offsets.begin();
  // Windows overlap by one edge. Sources may fall only where a row begins.
  for (std::int64_t first = offsets[0]; first < end_edge; first += kItemsPerTask) {
    const auto src = read_items<std::uint32_t>(file, header.src_at(), first,
                                               std::min(first + kItemsPerTask + 1, end_edge));
    std::uint32_t greatest = src[0];
    int falls = 0;
    for (std::int64_t e = 1; e < src.size(); ++e) {
      greatest = std::max(greatest, src[e]);
      falls += src[e] < src[e - 1] ? 1 : 0;
    }
    for (; *row < first + src.size(); ++row) {
      const std::int64_t e = *row - first;
      if (e > 0 && row[1] != row[0]) falls -= src[e] < src[e - 1] ? 1 : 0;
    }
    require_sound(greatest < header.num_src, file, "an edge comes from a node that it lacks");
    require_sound(falls == 0, file, "a row is out of order");
  }
}

}  // namespace

StoreInfo StoreHeader::info() const {
  return {.num_src = num_src,
          .num_dst = num_dst,
          .num_edges = num_edges,
          .num_ids = num_ids,
          .id_bytes = id_bytes,
          .is_weighted = weight_bytes != 0,
          .is_bipartite = is_bipartite != 0,
          .pairing = static_cast<Pairing>(pairing),
          .counts = {rows, merged_rows, self_loops, lists_both_directions != 0},
          .file_bytes = file_bytes(),
          .checksum = checksum};
}

// A hash of the hashes of blocks, so that threads can share the work.
std::uint64_t store_checksum(const File& file) {
  constexpr std::int64_t kFirst = offsetof(StoreHeader, num_src);
  const std::int64_t bytes = file.size() - kFirst;
  std::vector<std::uint64_t> hashes(ceil_div(bytes, kChecksumBlock));
  parallel_for(bytes, kChecksumBlock, [&](std::int64_t begin, std::int64_t end) {
    const auto block = read_items<char>(file, kFirst, begin, end);
    hashes[begin / kChecksumBlock] = XXH3_64bits(block.data(), block.size());
  });
  return XXH3_64bits(hashes.data(), std::span(hashes).size_bytes());
}

StoreHeader verify_store(const File& file) {
  const StoreHeader header = read_header(file);
  require_sound(store_checksum(file) == header.checksum, file, "it does not match its checksum");
  // At least one task of each, for the single offset of an empty table.
  parallel_for(header.num_ids + 1, kIdsPerCheck, [&](std::int64_t begin, std::int64_t end) {
    check_ids(file, header, std::max(begin - 1, 0L), std::min(end, header.num_ids));
  });
  const std::int64_t degree = 1 + header.num_edges / (header.num_dst + 1);
  parallel_for(header.num_dst + 1, grain_for(degree / 8),
               [&](std::int64_t begin, std::int64_t end) {
                 check_rows(file, header, begin, std::min(end, header.num_dst));
               });
  return header;
}

}  // namespace nearhop
