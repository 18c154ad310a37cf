#include <nearhop/graph/locality.h>

#include <algorithm>
#include <bit>
#include <numeric>

namespace nearhop {

Locality::Locality(const CsrView& csr, std::span<const NodeId> order) {
  // Every 2^shift-th source is followed: enough to see the hubs' share, and few enough for cache.
  constexpr std::uint64_t kFollowed = 1 << 14;
  const auto shift = static_cast<int>(std::bit_width(csr.num_src / kFollowed));
  const NodeId mask = (1 << shift) - 1;
  constexpr std::int64_t kNever = -(std::int64_t{1} << 62);
  const Buffer<std::int64_t> last_read((csr.num_src >> shift) + 1);
  std::ranges::fill(last_read, kNever);

  std::array<std::int64_t, 64> reads{};
  constexpr std::int64_t kAhead = 8;
  std::int64_t now = 0;
  std::array<NodeId, 256> followed{};
  for (std::int64_t i = 0; i < csr.num_dst; ++i) {
    if (i + kAhead < std::ssize(order)) __builtin_prefetch(csr.row(order[i + kAhead]).data());
    for (auto row = csr.row(order.empty() ? i : order[i]); !row.empty();) {
      const auto batch = row.first(std::min(row.size(), followed.size()));
      row = row.subspan(batch.size());
      now += std::ssize(batch);
      // Filtering first keeps an unpredictable branch out of the loop over all edges.
      std::size_t count = 0;
      for (const NodeId src : batch) {
        followed[count] = src >> shift;
        count += ((src ^ (src >> shift)) & mask) == 0 ? 1 : 0;
      }
      for (const NodeId slot : std::span(followed).first(count)) {
        const auto time = static_cast<std::uint64_t>(now - std::exchange(last_read[slot], now));
        ++reads[std::bit_width(time)];
      }
    }
  }
  const auto total = static_cast<double>(std::reduce(reads.begin(), reads.end(), std::int64_t{1}));
  for (int b = 62; b >= 0; --b) {
    share_older_[b] = share_older_[b + 1] + static_cast<double>(reads[b + 1]) / total;
  }
}

double Locality::miss_share(double rows) const {
  double touched = 1;
  for (int b = 0; b < 61; ++b) {
    // Doubling the window adds its length times the share of reads that are new to it.
    const double slope = share_older_[b + 1] - share_older_[b];
    const double added = (share_older_[b] + slope / 2) * static_cast<double>(std::int64_t{1} << b);
    if (touched + added > rows) {
      return share_older_[b] + slope * std::max(rows - touched, 0.0) / added;
    }
    touched += added;
  }
  return 0;
}

}  // namespace nearhop
