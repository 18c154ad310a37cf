#include <nearhop/engine/parallel.h>
#include <nearhop/graph/sorting/scatter.h>
#include <nearhop/graph/sorting/sorting.h>

#include <array>
#include <bit>
#include <numeric>

namespace nearhop::cpu {
namespace {

constexpr std::int64_t kEdgesPerBucket = 1 << 14;
constexpr std::int64_t kMaxBuckets = 1 << 11;  // each is a write stream, which needs a cache line
constexpr std::int64_t kMaxChunks = 1 << 8;

template <class EdgeId>
struct Edge {
  NodeId src;
  NodeId dst;
  EdgeId id;
};

int bits_for(std::int64_t count) {
  return static_cast<int>(std::bit_width(static_cast<std::uint64_t>(std::max(count, 1L) - 1)));
}

// Returns whichever of the two arrays ends up holding the edges.
template <class EdgeId>
std::span<Edge<EdgeId>> sort_by_src(std::span<Edge<EdgeId>> edges, Buffer<Edge<EdgeId>>& scratch,
                                    std::int64_t num_src) {
  if (std::ranges::is_sorted(edges, {}, &Edge<EdgeId>::src)) return edges;
  if (scratch.size() < std::ssize(edges)) scratch = Buffer<Edge<EdgeId>>(std::ssize(edges));
  std::span spare(scratch.data(), edges.size());
  constexpr int kMaxDigitBits = 11;
  const int bits = bits_for(num_src);
  const auto digit_bits = static_cast<int>(ceil_div(bits, ceil_div(bits, kMaxDigitBits)));
  const int mask = (1 << digit_bits) - 1;
  for (int shift = 0; shift < bits; shift += digit_bits) {
    std::array<std::int64_t, 1 << kMaxDigitBits> cursor{};
    const auto digit = [=](std::int64_t e) { return (edges[e].src >> shift) & mask; };
    count_keys(0, std::ssize(edges), cursor.data(), digit);
    std::exclusive_scan(cursor.begin(), cursor.begin() + mask + 1, cursor.begin(), std::int64_t{0});
    place_by_key(0, std::ssize(edges), cursor.data(), digit,
                 [=](std::int64_t e, std::int64_t position) { spare[position] = edges[e]; });
    std::swap(edges, spare);
  }
  return edges;
}

template <class EdgeId>
struct Buckets {
  int shift;  // bucket b holds the destinations d with d >> shift == b
  std::vector<std::int64_t> begin;
  Buffer<Edge<EdgeId>> edges;
};

template <class EdgeId>
Buckets<EdgeId> deal(const EdgeList& edges, std::int64_t num_dst) {
  const auto* const src = edges.src.data<NodeId>();
  const auto* const dst = edges.dst.data<NodeId>();
  const std::int64_t num_edges = edges.src.numel();
  const std::int64_t wanted = std::min(ceil_div(num_edges, kEdgesPerBucket), kMaxBuckets);
  const int shift = bits_for(ceil_div(num_dst, wanted));
  const std::int64_t num_buckets = ((num_dst - 1) >> shift) + 1;
  const std::int64_t chunk = std::max(ceil_div(num_edges, kMaxChunks), 4 * kEdgesPerBucket);

  std::vector cursors(ceil_div(num_edges, chunk), std::vector<std::int64_t>(num_buckets));
  const auto bucket_of = [=](std::int64_t e) { return std::int64_t{dst[e]} >> shift; };
  parallel_for(num_edges, chunk, [&](std::int64_t begin, std::int64_t end) {
    count_keys(begin, end, cursors[begin / chunk].data(), bucket_of);
  });
  Buckets<EdgeId> buckets{shift, {0}, Buffer<Edge<EdgeId>>(num_edges)};
  for (std::int64_t bucket = 0, position = 0; bucket < num_buckets; ++bucket) {
    for (auto& cursor : cursors) position += std::exchange(cursor[bucket], position);
    buckets.begin.push_back(position);
  }
  parallel_for(num_edges, chunk, [&](std::int64_t begin, std::int64_t end) {
    place_by_key(begin, end, cursors[begin / chunk].data(), bucket_of,
                 [=, dealt = buckets.edges.data()](std::int64_t e, std::int64_t position) {
                   dealt[position] = {src[e], dst[e], static_cast<EdgeId>(e)};
                 });
  });
  return buckets;
}

template <class EdgeId>
void finish_buckets(const Buckets<EdgeId>& buckets, NodeCounts counts, std::int64_t* offsets,
                    NodeId* src, EdgeId* order) {
  offsets[0] = 0;
  // Each row's cursor starts at its first edge, and so stops at the next row's offset.
  std::int64_t* const cursor = offsets + 1;
  run_workers(std::ssize(buckets.begin) - 1, [&](TaskQueue& queue) {
    Buffer<Edge<EdgeId>> scratch;
    while (const auto bucket = queue.next()) {
      const std::int64_t begin = buckets.begin[*bucket];
      const auto edges = sort_by_src<EdgeId>(
          {buckets.edges.data() + begin, buckets.edges.data() + buckets.begin[*bucket + 1]},
          scratch, counts.num_src);
      std::int64_t* const first = cursor + (*bucket << buckets.shift);
      std::int64_t* const last = cursor + std::min((*bucket + 1) << buckets.shift, counts.num_dst);
      std::fill(first, last, 0);
      const auto dst_of = [=](std::int64_t e) { return edges[e].dst; };
      count_keys(0, std::ssize(edges), cursor, dst_of);
      std::exclusive_scan(first, last, first, begin);
      place_by_key(0, std::ssize(edges), cursor, dst_of,
                   [=](std::int64_t e, std::int64_t position) {
                     src[position] = edges[e].src;
                     order[position] = edges[e].id;
                   });
    }
  });
}

}  // namespace

SortedEdges sort_in_buckets(EdgeList edges, NodeCounts counts) {
  const std::int64_t num_edges = edges.src.numel();
  return dispatch_index(index_type_for(num_edges), [&]<class EdgeId>() -> SortedEdges {
    const auto buckets = deal<EdgeId>(edges, counts.num_dst);
    edges = {};
    Tensor offsets = Tensor::empty({{counts.num_dst + 1}, DType::kInt64});
    Tensor src = Tensor::empty({{num_edges}, DType::kInt32});
    Tensor order = Tensor::empty({{num_edges}, dtype_of<EdgeId>()});
    finish_buckets(buckets, counts, offsets.mutable_data<std::int64_t>(),
                   src.mutable_data<NodeId>(), order.mutable_data<EdgeId>());
    return {std::make_shared<const Structure>(counts.num_src, offsets, src), order};
  });
}

}  // namespace nearhop::cpu
