#include <nearhop/engine/interrupt.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/graph/pairs/sort.h>

#include <algorithm>
#include <array>
#include <numeric>

namespace nearhop {
namespace {

constexpr std::int64_t kPairsPerBucket = 1 << 13;
constexpr std::int64_t kMaxBuckets = 1 << 12;  // each is a write stream, which needs a cache line
constexpr std::int64_t kMostInCache = kPairSortBytes / sizeof(WeightedPair);
constexpr std::int64_t kFewestForRadix = 64;
constexpr int kMaxDigitBits = 12;

int width_of(std::uint64_t value) { return static_cast<int>(std::bit_width(value)); }

// The keys from `least` on, in groups of 2^shift.
struct Groups {
  Groups(std::uint64_t least_key, std::uint64_t greatest_key, std::int64_t most)
      : least(least_key),
        shift(std::max(width_of(greatest_key - least_key) - width_of(most - 1), 0)),
        count(of(greatest_key) + 1) {}

  std::int64_t of(std::uint64_t key) const {
    return static_cast<std::int64_t>((key - least) >> shift);
  }
  std::uint64_t first_key(std::int64_t group) const {
    return least + (static_cast<std::uint64_t>(group) << shift);
  }

  std::uint64_t least;
  int shift;
  std::int64_t count;
};

template <class Pair>
void sort_ties_by_weight(std::span<Pair> pairs) {
  const auto same_key = [](const Pair& a, const Pair& b) { return a.key() == b.key(); };
  for (auto tie = pairs.begin();
       (tie = std::adjacent_find(tie, pairs.end(), same_key)) != pairs.end();) {
    const auto end =
        std::find_if_not(tie, pairs.end(), [&](const Pair& pair) { return same_key(*tie, pair); });
    std::sort(std::exchange(tie, end), end);
  }
}

template <class Pair>
class BucketSorter {
 public:
  explicit BucketSorter(std::int64_t largest) : spare_(std::min(largest, kMostInCache)) {}

  // No key is below `least`, or 2^bits or more above it.
  void sort(std::span<Pair> pairs, std::uint64_t least, int bits) {
    if (std::ssize(pairs) < kFewestForRadix || bits == 0) {
      std::sort(pairs.begin(), pairs.end());
    } else if (std::ssize(pairs) > kMostInCache) {
      split(pairs);
    } else {
      radix_sort(pairs, least, bits);
      if constexpr (Pair::kIsWeighted) sort_ties_by_weight(pairs);
    }
  }

 private:
  void radix_sort(std::span<Pair> pairs, std::uint64_t least, int bits) {
    const auto passes = ceil_div(bits, std::min(kMaxDigitBits, width_of(pairs.size())));
    const auto digit_bits = static_cast<int>(ceil_div(bits, passes));
    const std::uint64_t mask = (1U << digit_bits) - 1;
    std::array<std::uint32_t, 2 << kMaxDigitBits> tables;
    std::uint32_t* cursors = tables.data();
    std::uint32_t* next_counts = cursors + mask + 1;
    std::fill_n(cursors, mask + 1, 0);
    for (const Pair& pair : pairs) ++cursors[(pair.key() - least) & mask];
    std::span from = pairs;
    std::span to(spare_.data(), pairs.size());
    for (int shift = 0; shift < bits; shift += digit_bits) {
      std::exclusive_scan(cursors, cursors + mask + 1, cursors, 0U);
      if (shift + digit_bits < bits) {
        std::fill_n(next_counts, mask + 1, 0);
        for (const Pair pair : from) {
          const std::uint64_t digits = (pair.key() - least) >> shift;
          to[cursors[digits & mask]++] = pair;
          ++next_counts[digits >> digit_bits & mask];
        }
      } else {
        for (const Pair pair : from) to[cursors[(pair.key() - least) >> shift]++] = pair;
      }
      std::swap(from, to);
      std::swap(cursors, next_counts);
    }
    if (from.data() != pairs.data()) std::ranges::copy(from, pairs.begin());
  }

  // One step of an American flag sort.
  void split(std::span<Pair> pairs) {
    check_interrupt();
    constexpr std::int64_t kParts = 64;
    const auto [least, greatest] = std::ranges::minmax(pairs, {}, &Pair::key);
    const Groups parts(least.key(), greatest.key(), kParts);
    std::array<std::int64_t, kParts + 1> begin{};
    for (const Pair& pair : pairs) ++begin[parts.of(pair.key())];
    std::exclusive_scan(begin.begin(), begin.end(), begin.begin(), 0L);
    auto cursor = begin;
    for (std::int64_t part = 0; part < parts.count; ++part) {
      // Each swap settles one record, and sweeping lets swaps overlap where a cycle would wait.
      while (cursor[part] < begin[part + 1]) {
        for (std::int64_t at = cursor[part]; at < begin[part + 1]; ++at) {
          std::swap(pairs[at], pairs[cursor[parts.of(pairs[at].key())]++]);
        }
      }
      sort(pairs.subspan(begin[part], begin[part + 1] - begin[part]), parts.first_key(part),
           parts.shift);
    }
  }

  Buffer<Pair> spare_;
};

// Calls visit(pair) on records `begin` up to `end` of all the pieces, and on their mirror images.
template <class Pair, class Visit>
void for_each_pair(const UnsortedPairs<Pair>& pairs, std::int64_t begin, std::int64_t end,
                   const Visit visit) {
  for (const std::span<const Pair> piece : pairs.pieces) {
    const std::int64_t first = std::clamp(begin, 0L, std::ssize(piece));
    const auto part = piece.subspan(first, std::clamp(end, first, std::ssize(piece)) - first);
    begin -= std::ssize(piece);
    end -= std::ssize(piece);
    if (const std::optional<PairKeys> keys = pairs.mirror) {
      for (const Pair pair : part) {
        visit(pair);
        const std::uint64_t image = keys->mirrored(pair.key());
        if (image != pair.key()) visit(Pair(image, pair.weight()));
      }
    } else {
      for (const Pair pair : part) visit(pair);
    }
  }
}

// Returns where each bucket begins in `out`, and where the last one ends.
template <class Pair>
std::vector<std::int64_t> deal(const UnsortedPairs<Pair>& pairs, std::int64_t count,
                               const Groups buckets, Pair* out) {
  const std::int64_t chunk = std::max(ceil_div(count, 8L * num_threads()), 4 * kPairsPerBucket);
  std::vector cursors(ceil_div(count, chunk), std::vector<std::int64_t>(buckets.count));
  const auto each_chunk = [&](const auto& visit) {
    run_workers(std::ssize(cursors), [&](TaskQueue& queue) {
      while (const auto task = queue.next()) {
        for_each_pair(pairs, *task * chunk, (*task + 1) * chunk,
                      [=, cursor = cursors[*task].data()](const Pair pair) {
                        visit(pair, cursor[buckets.of(pair.key())]);
                      });
      }
    });
  };
  each_chunk([](const Pair /*pair*/, std::int64_t& cursor) { ++cursor; });
  std::vector<std::int64_t> begin{0};
  for (std::int64_t bucket = 0, position = 0; bucket < buckets.count; ++bucket) {
    for (auto& cursor : cursors) position += std::exchange(cursor[bucket], position);
    begin.push_back(position);
  }
  each_chunk([out](const Pair pair, std::int64_t& cursor) {
    Pair* const place = out + cursor++;
    // These are more streams than the processor follows by itself.
    __builtin_prefetch(reinterpret_cast<const char*>(place) + kCacheLine, 1, 2);
    *place = pair;
  });
  return begin;
}

}  // namespace

template <class Pair>
std::span<Pair> sort_pairs(const UnsortedPairs<Pair>& pairs, Pair* out) {
  std::int64_t count = 0;
  for (const auto& piece : pairs.pieces) count += std::ssize(piece);
  if (count == 0) return {};
  const Groups buckets(pairs.least_key, pairs.greatest_key,
                       std::min(ceil_div(count, kPairsPerBucket), kMaxBuckets));
  const std::vector<std::int64_t> begin = deal(pairs, count, buckets, out);
  run_workers(buckets.count, [&](TaskQueue& queue) {
    BucketSorter<Pair> sorter(begin.back());
    while (const auto bucket = queue.next()) {
      sorter.sort({out + begin[*bucket], out + begin[*bucket + 1]}, buckets.first_key(*bucket),
                  buckets.shift);
    }
  });
  return {out, out + begin.back()};
}

template std::span<PlainPair> sort_pairs(const UnsortedPairs<PlainPair>&, PlainPair*);
template std::span<WeightedPair> sort_pairs(const UnsortedPairs<WeightedPair>&, WeightedPair*);

}  // namespace nearhop
