#include <nearhop/datasets/ingest/id_table.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/parallel.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <mutex>

namespace nearhop {
namespace {

constexpr std::int64_t kIdsPerStep = 4096;
constexpr std::int64_t kMaxShards = 64;
constexpr std::int64_t kMaxShortBytes = 12;
constexpr std::int64_t kFewestSlots = 64;
constexpr std::int64_t kNumbersPerLoan = 256;
constexpr std::int64_t kSlotLookahead = 32;
constexpr std::int64_t kTextLookahead = 16;

// A short id is its own bytes, padded with zeros. No id holds a NUL, so a first byte of zero marks
// a long one: the rest of `head` is then the address of its text, and `tail` is its hash.
struct Slot {
  std::uint64_t head;
  std::uint32_t tail;
  std::uint32_t value;  // in the table its number; in a lookup its hash

  bool is_empty() const { return head == 0; }
  bool is_long() const { return (head & 0xFFU) == 0; }
  StoredId stored() const {
    return StoredId(
        reinterpret_cast<const char*>(head >> 8U));  // NOLINT(performance-no-int-to-ptr)
  }
};

std::uint64_t hash_short(std::uint64_t head, std::uint32_t tail) {
  const __uint128_t product = __uint128_t{head ^ 0x9E3779B97F4A7C15} * (tail ^ 0xBF58476D1CE4E5B9);
  return static_cast<std::uint64_t>(product ^ (product >> 64U)) * 0x94D049BB133111EB;
}

// Returns the hash: its top half chooses the slot, and the bits below those the shard.
std::uint64_t make_lookup(std::string_view id, Slot& lookup) {
  static constexpr auto kMasks = [] {
    std::array<Slot, kMaxShortBytes + 1> masks{};
    for (std::size_t length = 0; length < masks.size(); ++length) {
      const __uint128_t ones = (__uint128_t{1} << (8 * length)) - 1;
      masks.at(length) = {static_cast<std::uint64_t>(ones), static_cast<std::uint32_t>(ones >> 64U),
                          0};
    }
    return masks;
  }();
  static_assert(kMaxShortBytes <= kIdPadding);
  std::uint64_t head = 0;
  std::uint32_t tail = 0;
  std::uint64_t hash = 0;
  if (id.size() <= kMaxShortBytes) {
    std::memcpy(&head, id.data(), sizeof head);
    std::memcpy(&tail, id.data() + sizeof head, sizeof tail);
    head &= kMasks[id.size()].head;
    tail &= kMasks[id.size()].tail;
    hash = hash_short(head, tail);
  } else {
    hash = XXH3_64bits(id.data(), id.size());
    tail = hash >> 32U;
  }
  lookup = {head, tail, static_cast<std::uint32_t>(hash >> 32U)};
  return hash;
}

// A lookup that misses its first slot costs a mispredicted branch. In a table that the cache holds
// that is most of the time, so it is kept emptier.
constexpr std::int64_t kMostSparseSlots = 1 << 18;

}  // namespace

class alignas(kCacheLine) IdTable::Shard {
 public:
  struct Step {
    const std::string_view* ids;
    const Slot* lookups;
    std::uint32_t* numbers;
    bool has_long_ids;
  };

  std::mutex mutex;
  IdPages pages;
  std::int64_t most_sparse_slots = 0;

  // `group` says which of the step's ids are this shard's.
  void number(const Step step, std::span<const std::uint16_t> group,
              std::atomic<std::int64_t>& issued) {
    if (slots_.size() == 0) grow();
    const std::int64_t count = std::ssize(group);
    for (std::int64_t at = -kSlotLookahead; at < count; ++at) {
      if (at + kSlotLookahead < count) {
        __builtin_prefetch(&slots_[home(step.lookups[group[at + kSlotLookahead]].value)]);
      }
      if (const auto ahead = at + kTextLookahead;
          step.has_long_ids && ahead >= 0 && ahead < count) {
        prefetch_text(step.lookups[group[ahead]], step.ids[group[ahead]].size());
      }
      if (at < 0) continue;
      const std::int64_t index = group[at];
      const Slot lookup = step.lookups[index];
      Slot& slot = lookup.is_long() ? find_long(lookup, step.ids[index]) : find_short(lookup);
      step.numbers[index] =
          slot.is_empty() ? insert(slot, lookup, step.ids[index], issued) : slot.value;
    }
  }

  IdPages take_pages() {
    slots_ = {};
    next_number_ = 0;
    return std::exchange(pages, {});
  }

 private:
  // The top bits, so that growing keeps the slots in order.
  std::int64_t home(std::uint32_t hash) const { return (hash * slots_.size()) >> 32U; }

  template <class Matches>
  Slot& find(std::uint32_t hash, const Matches& matches) const {
    for (std::int64_t at = home(hash);; at = (at + 1) & (slots_.size() - 1)) {
      if (matches(slots_[at]) || slots_[at].is_empty()) return slots_[at];
    }
  }
  Slot& find_short(const Slot lookup) const {
    return find(lookup.value, [=](const Slot& slot) {
      return ((slot.head ^ lookup.head) | (slot.tail ^ lookup.tail)) == 0;
    });
  }
  Slot& find_long(const Slot lookup, std::string_view id) const {
    return find(lookup.value, [=](const Slot& slot) {
      return slot.tail == lookup.tail && !slot.is_empty() && slot.is_long() &&
             slot.stored().text() == id;
    });
  }

  void prefetch_text(const Slot lookup, std::size_t length) const {
    if (!lookup.is_long()) return;
    const Slot& slot = find(lookup.value, [=](const Slot& own) { return own.tail == lookup.tail; });
    if (!slot.is_empty() && slot.is_long()) slot.stored().prefetch(length);
  }

  [[gnu::noinline]] std::uint32_t insert(Slot& slot, const Slot lookup, std::string_view id,
                                         std::atomic<std::int64_t>& issued) {
    if (next_number_ % kNumbersPerLoan == 0) {
      next_number_ = issued.fetch_add(kNumbersPerLoan, std::memory_order_relaxed);
      require(next_number_ <= kMaxNodes, "ids", "a graph has at most {} nodes", kMaxNodes);
    }
    const auto number = static_cast<std::uint32_t>(next_number_++);
    const auto address = reinterpret_cast<std::uint64_t>(pages.add(id, number).address());
    slot = {lookup.is_long() ? address << 8U : lookup.head, lookup.tail, number};
    const std::int64_t eighths = slots_.size() < most_sparse_slots ? 2 : 5;
    if (pages.size() > slots_.size() / 8 * eighths) grow();
    return number;
  }

  void grow() {
    const auto old = std::exchange(slots_, Buffer<Slot>(std::max(2 * slots_.size(), kFewestSlots)));
    std::ranges::fill(slots_, Slot{});
    for (const Slot& slot : old) {
      if (slot.is_empty()) continue;
      const std::uint32_t hash =
          slot.is_long() ? slot.tail : hash_short(slot.head, slot.tail) >> 32U;
      find(hash, [](const Slot& /*slot*/) { return false; }) = slot;
    }
  }

  Buffer<Slot> slots_;
  std::int64_t next_number_ = 0;
};

IdTable::IdTable(bool is_bipartite)
    : shards_per_side_(std::clamp<std::int64_t>(std::bit_ceil(4U * num_threads()), 8, kMaxShards)),
      shards_(shards_per_side_ * (is_bipartite ? 2 : 1)) {
  for (Shard& shard : shards_) shard.most_sparse_slots = kMostSparseSlots / std::ssize(shards_);
}

IdTable::~IdTable() = default;

void IdTable::number(std::span<const std::string_view> ids, Side side, std::uint32_t* numbers) {
  if (ids.empty()) return;
  std::array<Slot, kIdsPerStep> lookups;
  // Each group has room for all, and a cache line more, so that they fall in different sets.
  constexpr std::int64_t kGroupStride = kIdsPerStep + kCacheLine / 2;
  const Buffer<std::uint16_t> groups(shards_per_side_ * kGroupStride);
  std::array<std::uint32_t, kMaxShards> waiting{};
  const std::uint64_t mask = shards_per_side_ - 1;
  std::size_t longest = 0;
  std::uint64_t shard = 0;
  // Files are often sorted, and a short id that repeats the one above it needs no lookup.
  std::array<bool, kIdsPerStep> repeats;
  Slot above{};
  for (std::size_t index = 0; index < ids.size(); ++index) {
    Slot lookup{};
    shard = make_lookup(ids[index], lookup) >> 26U & mask;
    const std::uint64_t change = (lookup.head ^ above.head) | (lookup.tail ^ above.tail);
    repeats[index] = (change | static_cast<std::uint64_t>(lookup.is_long())) == 0;
    lookups[index] = above = lookup;
    longest = std::max(longest, ids[index].size());
    groups[shard * kGroupStride + waiting[shard]] = index;
    waiting[shard] += static_cast<std::uint32_t>(!repeats[index]);
  }

  const Shard::Step step{ids.data(), lookups.data(), numbers, longest > kMaxShortBytes};
  Shard* const shards = side == Side::kSource ? shards_.data() : &shards_.back() - mask;
  // Threads begin at different shards, and come back to one that is busy.
  for (const bool waits : {false, true}) {
    for (std::uint64_t turn = 0; turn <= mask; ++turn) {
      shard = (shard + 1) & mask;
      if (waiting[shard] == 0) continue;
      std::mutex& mutex = shards[shard].mutex;
      const auto lock = waits ? std::unique_lock(mutex) : std::unique_lock(mutex, std::try_to_lock);
      if (!lock.owns_lock()) continue;
      shards[shard].number(step, {&groups[shard * kGroupStride], std::exchange(waiting[shard], 0)},
                           numbers_issued_);
    }
  }
  for (std::size_t index = 1, first = 0; index < ids.size(); ++index) {
    first = repeats[index] ? first : index;
    numbers[index] = numbers[first];
  }
}

template <class Pair>
void IdTable::add(const EdgeBatch& batch, Pair* rows) {
  std::array<std::uint32_t, kIdsPerStep> src;
  std::array<std::uint32_t, kIdsPerStep> dst;
  const auto step_of = [](std::span<const std::string_view> ids, std::int64_t first) {
    return ids.subspan(first, std::min(kIdsPerStep, std::ssize(ids) - first));
  };
  for (std::int64_t first = 0; first < batch.size(); first += kIdsPerStep) {
    number(step_of(batch.src, first), Side::kSource, src.data());
    number(step_of(batch.dst, first), Side::kTarget, dst.data());
    for (std::int64_t row = first; row < std::min(first + kIdsPerStep, batch.size()); ++row) {
      rows[row] = {PairKeys().key(src[row - first], dst[row - first]),
                   Pair::kIsWeighted ? batch.weight[row] : 1};
    }
  }
  for (const Side side : {Side::kSource, Side::kTarget}) {
    const auto nodes = side == Side::kSource ? batch.src_nodes : batch.dst_nodes;
    for (std::int64_t first = 0; first < std::ssize(nodes); first += kIdsPerStep) {
      number(step_of(nodes, first), side, src.data());
    }
  }
}

template void IdTable::add(const EdgeBatch&, PlainPair*);
template void IdTable::add(const EdgeBatch&, WeightedPair*);

std::int64_t IdTable::size() const {
  std::int64_t count = 0;
  for (const Shard& shard : shards_) count += shard.pages.size();
  return count;
}

std::int64_t IdTable::text_bytes() const {
  std::int64_t bytes = 0;
  for (const Shard& shard : shards_) bytes += shard.pages.text_bytes();
  return bytes;
}

SortedIds IdTable::take_sorted() {
  std::vector<IdPages> pages;
  pages.reserve(shards_.size());
  for (Shard& shard : shards_) pages.push_back(shard.take_pages());
  return {std::move(pages), shards_per_side_, numbers_issued_.exchange(0)};
}

// The pool may still hold the slots while the ids are sorted.
std::int64_t IdTable::peak_bytes(std::int64_t num_ids, std::int64_t text_bytes) {
  const std::int64_t in_fullest_shards = num_ids + num_ids / 32;
  const std::int64_t wanted =
      std::max(in_fullest_shards * 8 / 5, std::min(4 * in_fullest_shards, kMostSparseSlots));
  const auto slots = std::bit_ceil<std::uint64_t>(wanted) * sizeof(Slot);
  return static_cast<std::int64_t>(slots + slots / 4) + SortedIds::peak_bytes(num_ids, text_bytes);
}

}  // namespace nearhop
