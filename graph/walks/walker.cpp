// node2vec's bias is met by rejection: a step is proposed as if there were none, and is accepted
// with a chance in proportion to it. So nothing is stored for pairs of edges.
#include <nearhop/engine/check.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/engine/random.h>
#include <nearhop/graph/walks/walker.h>
#include <nearhop/graph/weights.h>

#include <array>

namespace nearhop {
namespace {

// Walks that advance together: more than a core can have misses in flight.
constexpr std::int64_t kTogether = 128;

struct Walk {
  std::uint64_t bits() { return key.bits(draws++); }
  double uniform() { return key.uniform(draws++); }

  RandomKey key{0};
  std::uint64_t draws = 0;
  NodeId* next = nullptr;  // in its row
  NodeId* end = nullptr;
  NodeId previous = kNoNode;
  NodeId current = kNoNode;
  Draw draw{};
  NodeId proposed = kNoNode;
  bool is_accepted = true;
  std::int64_t rejections = 0;  // of this step
};

// The second-order part of a step.
class Bias {
 public:
  Bias(const Graph& ways, const WalkOptions& options)
      : csr_(ways.structure()),
        weight_(options.weighted ? ways : ways.unweighted()),
        is_weighted_(options.weighted),
        back_(1 / options.p),
        far_(1 / options.q),
        most_(std::max({back_, 1.0, far_})) {}

  /// Decides whether each walk's proposal is accepted.
  void judge(std::span<Walk> walks) {
    const std::array bars{far_, back_};
    std::size_t num_searches = 0;
    for (Walk& walk : walks) {
      walk.is_accepted = true;
      if (walk.previous == kNoNode || walk.proposed == kNoNode) continue;
      // Under extreme biases, looking at every edge is quicker than trying on.
      if (walk.rejections > 16 && walk.rejections > csr_.degree(walk.current)) {
        walk.proposed = draw_exactly(walk);
        continue;
      }
      // Without weights, the coin of the proposal is unused.
      const double bar = (is_weighted_ ? walk.uniform() : walk.draw.coin * 0x1p-32) * most_;
      const bool goes_back = walk.proposed == walk.previous;
      walk.is_accepted = bar < bars[static_cast<std::size_t>(goes_back)];
      searches_[num_searches] = {&walk, csr_.offsets[walk.previous], csr_.degree(walk.previous)};
      num_searches += static_cast<std::size_t>(!goes_back) &
                      static_cast<std::size_t>((bar < 1) != walk.is_accepted);
    }
    reverse_if_near(std::span(searches_).first(num_searches));
  }

 private:
  // So many sources are compared at once, without a branch.
  static constexpr std::int32_t kWindow = 16;

  // Among `count` edges from `first` on.
  struct Search {
    Walk* walk = nullptr;
    std::int64_t first = 0;
    std::int64_t count = 0;
  };

  // Binary searches, a level of each in turn so that their misses overlap, down to a window.
  void reverse_if_near(std::span<Search> searches) {
    std::size_t num_long = 0;
    for (Search& search : searches) {
      long_searches_[num_long] = &search;
      num_long += search.count > kWindow ? 1 : 0;
    }
    while (num_long > 0) {
      for (Search* const search : std::span(long_searches_).first(std::exchange(num_long, 0))) {
        const std::int64_t half = search->count / 2;
        const bool is_above = csr_.src[search->first + half] <= search->walk->proposed;
        const std::int64_t first = search->first + (half & -std::int64_t{is_above});
        const std::int64_t count = search->count - half;
        __builtin_prefetch(csr_.src + first + count / 2);
        *search = {search->walk, first, count};
        long_searches_[num_long] = search;
        num_long += count > kWindow ? 1 : 0;
      }
    }
    for (const Search& search : searches) {
      search.walk->is_accepted = search.walk->is_accepted != is_in_window(search);
    }
  }

  bool is_in_window(const Search& search) const {
    const NodeId wanted = search.walk->proposed;
    const NodeId* const window = csr_.src + search.first;
    if (search.first + kWindow > csr_.num_edges) [[unlikely]] {
      return std::binary_search(window, window + search.count, wanted);
    }
    const auto count = static_cast<std::int32_t>(search.count);
    std::int32_t found = 0;
#pragma GCC unroll 1  // unrolled, it would not be vectorised
    for (std::int32_t i = 0; i < kWindow; ++i) {
      found |=
          -static_cast<std::int32_t>(window[i] == wanted) & -static_cast<std::int32_t>(i < count);
    }
    return found != 0;
  }

  NodeId draw_exactly(Walk& walk) const {
    const auto mass = [&](std::int64_t e) -> long double {
      if (csr_.src[e] == walk.previous) return back_;
      return std::ranges::binary_search(csr_.row(walk.previous), csr_.src[e]) ? 1 : far_;
    };
    NodeId chosen = kNoNode;
    long double total = 0;
    for (std::int64_t e = csr_.offsets[walk.current]; e < csr_.offsets[walk.current + 1]; ++e) {
      const long double own = mass(e) * weight_[e];
      total += own;
      if (walk.uniform() * total < own) chosen = csr_.src[e];
    }
    return chosen;
  }

  CsrView csr_;
  WeightReader weight_;
  bool is_weighted_;
  double back_;
  double far_;
  double most_;
  std::array<Search, kTogether> searches_;
  std::array<Search*, kTogether> long_searches_{};
};

void propose(const CsrView& csr, const StepTables* tables, std::span<Walk> walks) {
  for (Walk& walk : walks) {
    const std::int64_t degree = csr.degree(walk.current);
    walk.draw = Draw(walk.bits(), degree);
    const std::int64_t edge = csr.offsets[walk.current] + walk.draw.slot;
    walk.draw.slot = degree > 0 ? edge : -1;
    if (tables != nullptr) {
      tables->prefetch(walk.current, edge);
    } else {
      __builtin_prefetch(csr.src + edge);
    }
  }
  for (Walk& walk : walks) {
    const auto [edge, coin] = walk.draw;
    if (edge < 0) {
      walk.proposed = kNoNode;
    } else {
      walk.proposed =
          tables != nullptr ? tables->slot(walk.current, edge).pick(coin) : csr.src[edge];
      __builtin_prefetch(csr.offsets + std::max(walk.proposed, 0));
    }
  }
}

// Takes the steps that were accepted, and returns the walks that go on.
std::span<Walk> advance(std::span<Walk> walks) {
  for (std::size_t i = walks.size(); i-- > 0;) {
    Walk& walk = walks[i];
    const bool moves = walk.is_accepted;
    *walk.next = walk.proposed;
    walk.next += moves ? 1 : 0;
    walk.previous = moves ? walk.current : walk.previous;
    walk.current = moves ? walk.proposed : walk.current;
    walk.rejections = moves ? 0 : walk.rejections + 1;
    if (walk.next == walk.end || walk.current == kNoNode) {
      std::fill(walk.next, walk.end, kNoNode);
      walk = walks.back();
      walks = walks.first(walks.size() - 1);
    }
  }
  return walks;
}

}  // namespace

void check_walk_options(std::string_view where, const WalkOptions& options) {
  for (const auto& [name, value] : {std::pair("p", options.p), std::pair("q", options.q)}) {
    require(value >= 1e-9 && value <= 1e9, where, "{} must be from 1e-9 to 1e9, found {}", name,
            value);
  }
}

Walker::Walker(std::string_view where, Graph ways, const WalkOptions& options)
    : ways_(std::move(ways)), options_(options) {
  check_walk_options(where, options);
  if (!options.weighted) return;
  require(ways_.is_weighted(), where, "weighted is set, but the graph has no weights");
  tables_ = &StepTables::of(where, ways_);
}

void Walker::operator()(std::span<const std::uint64_t> seeds, std::span<NodeId> walks) const {
  if (walks.size() == seeds.size()) return;
  const CsrView csr(ways_.structure());
  const auto row_length = static_cast<std::int64_t>(walks.size() / seeds.size());
  const std::int64_t num_groups = ceil_div(std::ssize(seeds), kTogether);
  run_workers(num_groups, [&](TaskQueue& queue) {
    std::optional<Bias> bias;
    if (options_.p != 1 || options_.q != 1) bias.emplace(ways_, options_);
    std::array<Walk, kTogether> group;
    while (const auto task = queue.next()) {
      std::int64_t index = *task * kTogether;
      std::span<Walk> active(group.data(), std::min(kTogether, std::ssize(seeds) - index));
      for (Walk& walk : active) {
        NodeId* const row = &walks[index * row_length];
        walk = {.key = RandomKey(seeds[index++]),
                .next = row + 1,
                .end = row + row_length,
                .current = *row};
      }
      while (!active.empty()) {
        propose(csr, tables_, active);
        if (bias) bias->judge(active);
        active = advance(active);
      }
    }
  });
}

}  // namespace nearhop
