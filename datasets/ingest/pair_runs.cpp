#include <nearhop/datasets/ingest/pair_runs.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/graph/pairs/sort.h>

namespace nearhop {
namespace {

// Merging gains nothing from more, and loses the cache.
constexpr std::int64_t kMostMergedAtOnce = 1 << 21;
constexpr std::int64_t kFewestReadAtOnce = 1 << 14;

double share(std::int64_t part, std::int64_t whole) {
  return static_cast<double>(part) / static_cast<double>(whole);
}

template <class Pair>
void read_pairs(const File& file, std::int64_t first, std::span<Pair> out) {
  parallel_for(std::ssize(out), 1 << 16, [&](std::int64_t begin, std::int64_t end) {
    file.read((first + begin) * sizeof(Pair), out.data() + begin, (end - begin) * sizeof(Pair));
  });
}

template <class Pair>
struct PairCursor {
  std::int64_t next;  // in the file
  std::int64_t end;
  std::span<Pair> buffer;
  std::span<Pair> held{};

  void refill(const File& file) {
    if (held.size() == buffer.size() || next == end) return;
    if (held.data() != buffer.data()) std::ranges::copy(held, buffer.begin());
    const std::int64_t count = std::min(std::ssize(buffer) - std::ssize(held), end - next);
    read_pairs(file, next, buffer.subspan(held.size(), count));
    next += count;
    held = buffer.first(held.size() + count);
  }
};

// Takes the records that nothing unread can come before.
template <class Pair>
UnsortedPairs<Pair> take_settled(std::span<PairCursor<Pair>> runs) {
  const Pair* least_last = nullptr;
  for (const PairCursor<Pair>& run : runs) {
    if (run.next < run.end && (least_last == nullptr || run.held.back() < *least_last)) {
      least_last = &run.held.back();
    }
  }
  UnsortedPairs<Pair> settled{.least_key = ~std::uint64_t{0}};
  for (PairCursor<Pair>& run : runs) {
    const auto end = least_last == nullptr
                         ? run.held.end()
                         : std::upper_bound(run.held.begin(), run.held.end(), *least_last);
    if (end == run.held.begin()) continue;
    const auto& piece = settled.pieces.emplace_back(run.held.begin(), end);
    settled.least_key = std::min(settled.least_key, piece.front().key());
    settled.greatest_key = std::max(settled.greatest_key, piece.back().key());
    run.held = run.held.subspan(piece.size());
  }
  return settled;
}

// Run r is the records from begin[r] up to begin[r + 1].
template <class Pair>
void merge_runs(const File& file, std::span<const std::int64_t> begin, std::int64_t most_pairs,
                const std::function<void(std::span<const Pair>)>& consume,
                const BuildProgress& progress) {
  const std::int64_t num_runs = std::ssize(begin) - 1;
  const std::int64_t wanted = std::max(kMostMergedAtOnce / num_runs, kFewestReadAtOnce);
  const std::int64_t each = std::clamp(most_pairs / 2 / num_runs, 1L, wanted);
  const Buffer<Pair> memory(2 * each * num_runs);
  std::vector<PairCursor<Pair>> runs;
  runs.reserve(num_runs);
  for (std::int64_t run = 0; run < num_runs; ++run) {
    runs.push_back({begin[run], begin[run + 1], std::span(memory).subspan(run * each, each)});
  }
  for (std::int64_t done = 0; done < begin.back();) {
    progress("writing", share(done, begin.back()));
    parallel_each(num_runs, each, [&](std::int64_t run) { runs[run].refill(file); });
    const auto sorted = sort_pairs(take_settled<Pair>(runs), memory.data() + each * num_runs);
    consume(sorted);
    done += std::ssize(sorted);
  }
}

}  // namespace

template <class Pair>
void sort_pair_file(const PairFile& rows, bool mirrors, const SortRoom& room,
                    const std::function<void(std::span<const Pair>)>& consume,
                    const BuildProgress& progress) {
  const std::int64_t total = rows.tally.rows;
  if (total == 0) return;
  const std::int64_t most_pairs = room.bytes / std::int64_t{sizeof(Pair)};
  const std::int64_t copies = mirrors ? 3 : 2;
  const std::int64_t num_runs = ceil_div(total, std::max(most_pairs / copies, 1L));
  const std::int64_t each = ceil_div(total, num_runs);
  const File runs = File::scratch(room.scratch);
  std::vector<std::int64_t> begin{0};
  Buffer<Pair> memory(each * copies);
  for (std::int64_t first = 0; first < total; first += each) {
    progress("sorting", share(first, total));
    const auto part = std::span(memory).first(std::min(each, total - first));
    read_pairs(rows.file, first, part);
    if (first + each >= total) rows.file.resize(0);
    const auto sorted =
        sort_pairs<Pair>({.pieces = {part},
                          .greatest_key = rows.keys.largest(),
                          .mirror = mirrors ? std::optional(rows.keys) : std::nullopt},
                         memory.data() + each);
    if (num_runs == 1) {
      progress("writing", 0);
      return consume(sorted);
    }
    runs.write(begin.back() * sizeof(Pair), sorted.data(), sorted.size_bytes());
    begin.push_back(begin.back() + std::ssize(sorted));
  }
  memory = {};
  release_cached_memory();
  merge_runs(runs, begin, most_pairs, consume, progress);
}

template void sort_pair_file(const PairFile&, bool, const SortRoom&,
                             const std::function<void(std::span<const PlainPair>)>&,
                             const BuildProgress&);
template void sort_pair_file(const PairFile&, bool, const SortRoom&,
                             const std::function<void(std::span<const WeightedPair>)>&,
                             const BuildProgress&);

}  // namespace nearhop
