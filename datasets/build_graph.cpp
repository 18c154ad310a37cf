#include <nearhop/datasets/build_graph.h>
#include <nearhop/datasets/ingest/numerals.h>
#include <nearhop/datasets/ingest/renumber.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/graph/builder.h>
#include <nearhop/graph/pairs/merge.h>
#include <nearhop/graph/permutation.h>

#include <mutex>
#include <numeric>

namespace nearhop {
namespace {

constexpr std::int64_t kSlabBytes = 4 << 20;
constexpr std::int64_t kIdsPerTask = 1 << 12;

// The records of each batch, by its sequence number.
template <class Pair>
struct Rows {
  std::vector<std::span<Pair>> batches;
  std::vector<Buffer<Pair>> slabs;
  // Those batches that hold the values of numerals, and not the numbers of the table.
  std::vector<std::span<Pair>> numerals;
  std::uint32_t largest_numeral = 0;
};

template <class Pair>
Rows<Pair> read_rows(EdgeSource& source, IdTable& table, const BuildProgress& progress) {
  Rows<Pair> rows;
  std::span<Pair> free;
  std::mutex mutex;
  const auto place_for = [&](const EdgeBatch& batch) {
    const std::scoped_lock lock(mutex);
    if (std::ssize(free) < batch.size()) {
      free =
          rows.slabs.emplace_back(std::max<std::int64_t>(kSlabBytes / sizeof(Pair), batch.size()));
    }
    if (std::ssize(rows.batches) <= batch.sequence) rows.batches.resize(batch.sequence + 1);
    rows.batches[batch.sequence] = free.first(batch.size());
    return std::exchange(free, free.subspan(batch.size())).data();
  };
  std::atomic<bool> needs_table = source.is_bipartite();
  const EdgeSource::Consume add = [&](const EdgeBatch& batch, int /*worker*/) {
    Pair* const place = place_for(batch);
    if (const auto largest = needs_table ? std::nullopt : add_numerals(batch, place)) {
      const std::scoped_lock lock(mutex);
      rows.numerals.emplace_back(place, batch.size());
      rows.largest_numeral = std::max(rows.largest_numeral, *largest);
    } else {
      needs_table = true;
      table.add(batch, place);
    }
  };
  while (source.read_round(add)) progress("reading", source.progress());
  return rows;
}

NumberedIds number_ids(const SortedIds& sorted, bool is_bipartite) {
  const std::int64_t count = sorted.size();
  require(count <= kMaxNodes, "ids", "a graph has at most {} nodes, found {}", kMaxNodes, count);
  const auto memory = std::make_shared<Buffer<std::int64_t>>(count + 2 + sorted.text_bytes() / 8);
  const std::span offsets(memory->data(), count + 1);
  char* const text = reinterpret_cast<char*>(memory->data() + count + 1);
  // The ids of a side are in order of length, so most tasks know their size from their two ends.
  std::vector<std::int64_t> first_byte(ceil_div(count, kIdsPerTask));
  parallel_for(count, kIdsPerTask, [&](std::int64_t begin, std::int64_t end) {
    const auto length = [&](std::int64_t node) { return std::ssize(sorted[node].text()); };
    const bool is_one_side = end <= sorted.num_sources() || begin >= sorted.num_sources();
    std::int64_t& bytes = first_byte[begin / kIdsPerTask];
    if (is_one_side && length(begin) == length(end - 1)) {
      bytes = (end - begin) * length(begin);
    } else {
      for (std::int64_t node = begin; node < end; ++node) bytes += length(node);
    }
  });
  std::exclusive_scan(first_byte.begin(), first_byte.end(), first_byte.begin(), 0L);
  Buffer<NodeId> node_of(sorted.number_limit());
  offsets[0] = 0;
  parallel_for(count, kIdsPerTask, [&](std::int64_t begin, std::int64_t end) {
    char* next = text + first_byte[begin / kIdsPerTask];
    for (std::int64_t node = begin; node < end; ++node) {
      const StoredId id = sorted[node];
      node_of[id.number()] = static_cast<NodeId>(node);
      next = std::ranges::copy(id.text(), next).out;
      offsets[node + 1] = next - text;
    }
  });
  const auto first_target = is_bipartite ? std::optional(sorted.num_sources()) : std::nullopt;
  return {Ids(offsets, text, first_target, memory), std::move(node_of)};
}

template <class Pair>
NumberedIds number_rows(const Rows<Pair>& rows, IdTable& table, bool is_bipartite) {
  std::int64_t count = 0;
  for (const auto& batch : rows.numerals) count += std::ssize(batch);
  // With wider gaps, a place for each value could take more memory than the rows.
  if (table.size() == 0 && rows.largest_numeral < 2 * count)
    return number_numerals(rows.numerals, rows.largest_numeral);
  parallel_for(std::ssize(rows.numerals), 1, [&](std::int64_t batch, std::int64_t /*end*/) {
    move_numerals(rows.numerals[batch], table);
  });
  return number_ids(table.take_sorted(), is_bipartite);
}

template <class Pair>
PairedGraph keep_rows(Rows<Pair> rows, const NumberedIds& numbering) {
  std::vector<std::int64_t> first_row{0};
  for (const auto& batch : rows.batches) first_row.push_back(first_row.back() + std::ssize(batch));
  const std::int64_t count = first_row.back();
  Tensor src = Tensor::empty({{count}, DType::kInt32});
  Tensor dst = Tensor::empty({{count}, DType::kInt32});
  Tensor weight = Pair::kIsWeighted ? Tensor::empty({{count}}) : Tensor();
  const auto unpack = [&, src_of = src.mutable_data<NodeId>(), dst_of = dst.mutable_data<NodeId>(),
                       weight_of = weight.mutable_data<float>(),
                       node_of = numbering.node_of.data()](std::int64_t batch, std::int64_t) {
    std::int64_t loops = 0;
    for (std::int64_t row = first_row[batch]; const Pair pair : rows.batches[batch]) {
      const std::uint32_t from = PairKeys().src(pair.key());
      const std::uint32_t to = PairKeys().dst(pair.key());
      loops += from == to ? 1 : 0;
      if constexpr (Pair::kIsWeighted) weight_of[row] = pair.weight();
      src_of[row] = node_of[from];
      dst_of[row++] = node_of[to];
    }
    return loops;
  };
  const std::int64_t loops = parallel_reduce(std::ssize(rows.batches), 1, 0L, unpack);
  rows.slabs.clear();
  const auto [structure, order] = sort_edges(src, dst, numbering.ids.size());
  return {Graph(structure, Pair::kIsWeighted ? permute(weight, order) : weight, order),
          {.rows = count, .self_loops = loops}};
}

template <class Pair>
PairedGraph merge_rows(Rows<Pair> rows, const NumberedIds& numbering, Pairing pairing) {
  const PairKeys keys(numbering.ids.size());
  const RowTally tally = parallel_reduce(
      std::ssize(rows.batches), 1, RowTally(), [&](std::int64_t batch, std::int64_t /*end*/) {
        return renumber(rows.batches[batch], numbering.node_of.data(), keys);
      });
  return merge_pairs<Pair>(
      {{rows.batches.begin(), rows.batches.end()}, std::move(rows.slabs), keys, tally},
      numbering.ids.size(), pairing);
}

}  // namespace

BuiltGraph build_graph(EdgeSource& source, Pairing pairing, const BuildProgress& progress) {
  const BuildProgress tell = progress ? progress : [](std::string_view, double) {};
  return dispatch_pair(source.is_weighted(), [&]<class Pair>() {
    IdTable table(source.is_bipartite());
    Rows<Pair> rows = read_rows<Pair>(source, table, tell);
    tell("numbering", 0);
    const NumberedIds numbering = number_rows(rows, table, source.is_bipartite());
    tell("sorting", 0);
    const auto [graph, counts] = pairing == Pairing::kAsGiven
                                     ? keep_rows(std::move(rows), numbering)
                                     : merge_rows(std::move(rows), numbering, pairing);
    return BuiltGraph{graph, numbering.ids, counts};
  });
}

}  // namespace nearhop
