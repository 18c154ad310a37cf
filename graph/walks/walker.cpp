// node2vec's bias is met by rejection: a step is proposed as if there were none, and is accepted
// with a chance in proportion to it. So nothing is stored for pairs of edges.
#include <nearhop/engine/check.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/engine/random.h>
#include <nearhop/graph/walks/walker.h>
#include <nearhop/graph/weights.h>

#include <array>
#include <cmath>

namespace nearhop {
namespace {

// Walks that advance together: more than a core can have misses in flight.
constexpr std::int64_t kTogether = 128;

Buffer<AliasSlot> alias_tables(std::string_view where, const Graph& ways) {
  const CsrView csr(ways.structure());
  const WeightReader weight(ways);
  Buffer<AliasSlot> slots(csr.num_edges);
  const auto fill_rows = [&](std::int64_t first, std::int64_t last) {
    std::vector<double> weights;
    for (std::int64_t node = first; node < last; ++node) {
      weights.clear();
      for (std::int64_t e = csr.offsets[node]; e < csr.offsets[node + 1]; ++e) {
        require(weight[e] >= 0 && std::isfinite(weight[e]), where,
                "weights to walk by must be finite and not negative, found {} on the edge {} -> {}",
                weight[e], node, csr.src[e]);
        slots[e].own = csr.src[e];
        weights.push_back(weight[e]);
      }
      fill_alias_table({slots.data() + csr.offsets[node], weights.size()}, weights);
    }
  };
  parallel_for(csr.num_dst, grain_for(csr.typical_degree()), fill_rows);
  return slots;
}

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
        back_(1 / options.p),
        far_(1 / options.q),
        most_(std::max({back_, 1.0, far_})) {}

  /// Decides whether each walk's proposal is accepted.
  void judge(std::span<Walk> walks) {
    std::size_t num_searches = 0;
    for (Walk& walk : walks) {
      walk.is_accepted = true;
      if (walk.previous == kNoNode || walk.proposed == kNoNode) continue;
      // Under extreme biases, looking at every edge is quicker than trying on.
      if (walk.rejections > 16 && walk.rejections > csr_.degree(walk.current)) {
        walk.proposed = draw_exactly(walk);
        continue;
      }
      const double bar = walk.uniform() * most_;
      const bool goes_back = walk.proposed == walk.previous;
      walk.is_accepted = bar < (goes_back ? back_ : far_);
      searches_[num_searches] = {&walk, csr_.row(walk.previous)};
      num_searches += !goes_back && (bar < 1) != walk.is_accepted ? 1 : 0;
    }
    reverse_if_near(std::span(searches_).first(num_searches));
  }

 private:
  struct Search {
    Walk* walk = nullptr;
    std::span<const NodeId> among;
  };

  // Binary searches, a level of each in turn, so that their misses overlap.
  static void reverse_if_near(std::span<Search> searches) {
    while (!searches.empty()) {
      std::size_t num_left = 0;
      for (auto [walk, among] : searches) {
        const std::size_t half = among.size() / 2;
        const NodeId middle = among[half];
        walk->is_accepted = walk->is_accepted != (half == 0 && middle == walk->proposed);
        among = among.subspan(middle <= walk->proposed ? half : 0, among.size() - half);
        __builtin_prefetch(among.data() + among.size() / 2);
        searches[num_left] = {walk, among};
        num_left += half > 0 ? 1 : 0;
      }
      searches = searches.first(num_left);
    }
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
  double back_;
  double far_;
  double most_;
  std::array<Search, kTogether> searches_;
};

void propose(const CsrView& csr, const AliasSlot* slots, std::span<Walk> walks) {
  for (Walk& walk : walks) {
    const std::int64_t degree = csr.degree(walk.current);
    walk.draw = Draw(walk.bits(), degree);
    const std::int64_t edge = csr.offsets[walk.current] + walk.draw.slot;
    walk.draw.slot = degree > 0 ? edge : -1;
    __builtin_prefetch(slots != nullptr ? static_cast<const void*>(slots + edge) : csr.src + edge);
  }
  for (Walk& walk : walks) {
    const auto [edge, coin] = walk.draw;
    if (edge < 0) {
      walk.proposed = kNoNode;
    } else {
      walk.proposed = slots != nullptr ? slots[edge].pick(coin) : csr.src[edge];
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
  slots_ = ways_.memo().get("alias tables", [&] { return alias_tables(where, ways_); }).data();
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
        propose(csr, slots_, active);
        if (bias) bias->judge(active);
        active = advance(active);
      }
    }
  });
}

}  // namespace nearhop
