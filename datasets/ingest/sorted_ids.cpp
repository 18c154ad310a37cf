// A radix sort from the first byte on. Ids often share long stretches, such as "user_", so each
// step takes its digit from the first bits in which its range differs.
#include <nearhop/datasets/ingest/sorted_ids.h>
#include <nearhop/datasets/input.h>
#include <nearhop/engine/parallel.h>

#include <array>
#include <bit>
#include <numeric>

namespace nearhop {
namespace {

using Entry = SortedIds::Entry;

constexpr std::int64_t kPageBytes = 64 << 10;
constexpr std::int64_t kFewestForRadix = 24;
constexpr int kMaxDigitBits = 12;  // which span two decimal digits
// The first key has the side and the length above this many bytes of text.
constexpr std::int64_t kBytesInFirstKey = 6;
static_assert(kMaxIdBytes < 1 << 15);

// Eight bytes from `at` on, as a number that sorts as they do.
std::uint64_t key_at(std::string_view text, std::int64_t at) {
  std::uint64_t bytes = 0;
  std::memcpy(&bytes, text.data() + at, sizeof bytes);
  const std::int64_t beyond = std::max(at + 8 - std::ssize(text), 0L);
  return __builtin_bswap64(bytes) & (~std::uint64_t{0} << (8 * beyond));
}

// Ids that agree in all that comes before their keys, which end at byte `depth`.
struct Range {
  Entry* entries;
  Entry* spare;
  std::int64_t size;
  std::int64_t depth;
};

void insertion_sort(const Range& range) {
  for (std::int64_t next = 1; next < range.size; ++next) {
    const Entry entry = range.entries[next];
    Entry* place = range.entries + next;
    for (; place != range.entries; --place) {
      const Entry& other = place[-1];
      if (other.key != entry.key ? other.key < entry.key : other.id.text() < entry.id.text()) break;
      *place = other;
    }
    *place = entry;
  }
}

std::uint64_t differing_bits(const Range& range) {
  std::uint64_t bits = 0;
  for (std::int64_t at = 1; at < range.size; ++at) {
    bits |= range.entries[at].key ^ range.entries[0].key;
  }
  return bits;
}

// Sorts the range by one digit, and adds the parts that need more to `waiting`.
void split(Range range, std::vector<Range>& waiting) {
  std::uint64_t differing = differing_bits(range);
  // The ids are distinct and of one length, so this stops before their end.
  for (; differing == 0; range.depth += 8, differing = differing_bits(range)) {
    for (std::int64_t at = 0; at < range.size; ++at) {
      __builtin_prefetch(range.entries[std::min(at + 16, range.size - 1)].id.address());
      range.entries[at].key = key_at(range.entries[at].id.text(), range.depth);
    }
  }
  const int digit_bits = range.size > 512 ? kMaxDigitBits : 6;
  const int shift = std::max(static_cast<int>(std::bit_width(differing)) - digit_bits, 0);
  const std::uint64_t mask = (1U << digit_bits) - 1;
  std::array<std::uint32_t, 1 << kMaxDigitBits> cursors;
  std::fill_n(cursors.begin(), mask + 1, 0);
  const std::span entries(range.entries, range.size);
  for (const Entry& entry : entries) ++cursors[entry.key >> shift & mask];
  std::exclusive_scan(cursors.begin(), cursors.begin() + mask + 1, cursors.begin(), 0U);
  for (const Entry& entry : entries) range.spare[cursors[entry.key >> shift & mask]++] = entry;
  std::copy_n(range.spare, range.size, range.entries);
  for (std::int64_t begin = 0; const std::int64_t end : std::span(cursors).first(mask + 1)) {
    const Range part{range.entries + begin, range.spare + begin, end - begin, range.depth};
    if (part.size >= kFewestForRadix) {
      waiting.push_back(part);
    } else {
      insertion_sort(part);
    }
    begin = end;
  }
}

// Splits the range until no part is larger than `most`, and returns those that are not yet sorted.
std::vector<Range> split_down_to(const Range& whole, std::int64_t most) {
  std::vector<Range> unsorted;
  for (std::vector waiting{whole}; !waiting.empty();) {
    const Range range = waiting.back();
    waiting.pop_back();
    if (range.size > most) {
      split(range, waiting);
    } else {
      unsorted.push_back(range);
    }
  }
  return unsorted;
}

void sort(const Buffer<Entry>& entries) {
  if (entries.size() < 2) return;
  const Buffer<Entry> spare(entries.size());
  const std::vector<Range> parts =
      split_down_to({entries.data(), spare.data(), entries.size(), kBytesInFirstKey},
                    std::max(entries.size() / (2L * num_threads()), 1L << 12));
  run_workers(std::ssize(parts), [&](TaskQueue& queue) {
    while (const auto part = queue.next()) split_down_to(parts[*part], 1);
  });
}

}  // namespace

StoredId IdPages::add(std::string_view id, std::uint32_t number) {
  const std::int64_t bytes = StoredId::kPrefixBytes + std::ssize(id);
  if (pages_.empty() || pages_.back().used + bytes + 32 > kPageBytes) {
    pages_.push_back({Buffer<char>(kPageBytes)});
  }
  Page& page = pages_.back();
  char* const address = page.bytes.data() + page.used;
  const auto length = static_cast<std::uint16_t>(id.size());
  std::memcpy(address, &number, sizeof number);
  std::memcpy(address + sizeof number, &length, sizeof length);
  std::ranges::copy(id, address + StoredId::kPrefixBytes);
  page.used += bytes;
  ++size_;
  text_bytes_ += length;
  return StoredId(address);
}

SortedIds::SortedIds(std::vector<IdPages> pages, std::int64_t first_target,
                     std::int64_t number_limit)
    : pages_(std::move(pages)), number_limit_(number_limit) {
  std::vector<std::int64_t> begin{0};
  for (const IdPages& part : pages_) {
    begin.push_back(begin.back() + part.size());
    text_bytes_ += part.text_bytes();
  }
  num_sources_ = begin[first_target];
  entries_ = Buffer<Entry>(begin.back());
  const auto make_entries = [&](TaskQueue& queue) {
    while (const auto part = queue.next()) {
      const std::uint64_t side = *part < first_target ? 0 : 1U << 15U;
      Entry* entry = entries_.data() + begin[*part];
      pages_[*part].for_each([&](const StoredId id) {
        const std::uint64_t text = key_at(id.text(), 0) >> (64 - 8 * kBytesInFirstKey);
        *entry++ = {(side | id.text().size()) << (8 * kBytesInFirstKey) | text, id};
      });
    }
  };
  run_workers(std::ssize(pages_), make_entries, 1 + size() / 4096);
  sort(entries_);
}

std::int64_t SortedIds::peak_bytes(std::int64_t num_ids, std::int64_t text_bytes) {
  // A page's end is left empty if the next id is too long for it.
  const std::int64_t stored = StoredId::kPrefixBytes * num_ids + text_bytes;
  return stored + stored / 15 + 2 * std::int64_t{sizeof(Entry)} * num_ids;
}

}  // namespace nearhop
