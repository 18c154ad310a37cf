#include <nearhop/datasets/generator.h>
#include <nearhop/datasets/split.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/engine/random.h>

#include <array>
#include <bit>
#include <cmath>

namespace nearhop {
namespace {

enum Draws : std::uint8_t { kNames, kInside, kAcross, kCentres, kNoise };

// Before the shuffle, node v has rank v / classes in community v % classes.
struct Communities {
  std::int64_t size(std::int64_t community) const { return ceil_div(nodes - community, classes); }

  // Cubing a uniform number gives rank r a weight of r^(-2/3), and so degrees an exponent of 2.5.
  std::int64_t draw_member(std::int64_t community, double u) const {
    return static_cast<std::int64_t>(u * u * u * static_cast<double>(size(community))) * classes +
           community;
  }

  std::int64_t pairs_inside() const {
    const std::int64_t small = nodes / classes;
    return classes * (small * (small - 1) / 2) + nodes % classes * small;
  }

  std::int64_t nodes;
  std::int64_t classes;
};

// Unordered pairs of different nodes, in an open-addressed table. No pair is 0.
class PairSet {
 public:
  static std::uint64_t pack(std::uint64_t a, std::uint64_t b) {
    return a == b ? 0 : std::max(a, b) << 32U | std::min(a, b);
  }

  explicit PairSet(std::int64_t capacity)
      : slots_(
            static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(capacity + capacity / 2 + 2))) {
    std::ranges::fill(slots_, 0);
  }

  void prefetch(std::uint64_t pair) const { __builtin_prefetch(&slots_[home(pair)]); }

  bool insert(std::uint64_t pair) {
    std::int64_t slot = home(pair);
    while (slots_[slot] != 0 && slots_[slot] != pair) slot = (slot + 1) & (slots_.size() - 1);
    return std::exchange(slots_[slot], pair) != pair;
  }

 private:
  std::int64_t home(std::uint64_t pair) const {
    return static_cast<std::int64_t>(RandomKey(0).bits(pair) & (slots_.size() - 1));
  }

  Buffer<std::uint64_t> slots_;
};

// Calls keep(a, b) for `count` different pairs. Threads draw them; one thread drops the repeats.
template <class Keep>
void draw_pairs(const Communities& communities, bool inside, std::int64_t count, RandomKey key,
                const Keep& keep) {
  constexpr std::int64_t kAhead = 16;
  PairSet seen(count);
  const Buffer<std::uint64_t> batch(std::min<std::int64_t>(2 * count + kAhead, 1 << 18));
  for (std::int64_t drawn = 0; count > 0; drawn += batch.size()) {
    parallel_each(batch.size(), 16, [&](std::int64_t i) {
      const RandomKey draw = key.fork(drawn + i);
      const std::int64_t first = draw.below(0, communities.classes);
      const std::int64_t second =
          inside ? first
                 : (first + 1 + draw.below(1, communities.classes - 1)) % communities.classes;
      batch[i] = PairSet::pack(communities.draw_member(first, draw.uniform(2)),
                               communities.draw_member(second, draw.uniform(3)));
    });
    for (std::int64_t i = 0; i < batch.size() && count > 0; ++i) {
      seen.prefetch(batch[std::min(i + kAhead, batch.size() - 1)]);
      if (batch[i] == 0 || !seen.insert(batch[i])) continue;
      keep(batch[i] >> 32U, batch[i] & 0xFFFFFFFFU);
      --count;
    }
  }
}

Graph draw_graph(const GeneratorOptions& options, const NodeId* name, RandomKey key) {
  const Communities communities{options.num_nodes, options.num_classes};
  const std::int64_t pairs = options.num_edges / 2;
  // Drawing stays quick while at least half of the pairs of each kind are free.
  const std::int64_t all_pairs = options.num_nodes * (options.num_nodes - 1) / 2;
  const std::int64_t most_inside = communities.pairs_inside() / 2;
  const std::int64_t most_across = (all_pairs - communities.pairs_inside()) / 2;
  require(pairs <= most_inside + most_across, "generate",
          "{} nodes allow at most {} edges, found {}", options.num_nodes,
          2 * (most_inside + most_across), options.num_edges);
  const std::int64_t inside =
      std::clamp<std::int64_t>(std::llround(options.homophily * static_cast<double>(pairs)),
                               pairs - most_across, most_inside);

  Tensor src = Tensor::empty({{2 * pairs}, DType::kInt32});
  Tensor dst = Tensor::empty(src.spec());
  auto* next_src = src.mutable_data<NodeId>();
  auto* next_dst = dst.mutable_data<NodeId>();
  const auto add_pair = [&](std::uint64_t a, std::uint64_t b) {
    next_src = std::ranges::copy(std::array{name[a], name[b]}, next_src).out;
    next_dst = std::ranges::copy(std::array{name[b], name[a]}, next_dst).out;
  };
  draw_pairs(communities, true, inside, key.fork(kInside), add_pair);
  draw_pairs(communities, false, pairs - inside, key.fork(kAcross), add_pair);
  return Graph::from_edges(src, dst, options.num_nodes).sorted();
}

Tensor draw_features(const GeneratorOptions& options, const std::int64_t* label, RandomKey key) {
  const std::int64_t width = options.num_features;
  const Tensor centres = random_normal({{options.num_classes, width}}, key.fork(kCentres));
  const auto* const centre = centres.data<float>();
  // Two centres then lie about two deviations of the noise apart, at any width.
  const float signal = 1.5F / std::sqrt(static_cast<float>(width));
  Tensor features = random_normal({{options.num_nodes, width}}, key.fork(kNoise));
  auto* const x = features.mutable_data<float>();
  parallel_each(options.num_nodes, width, [&](std::int64_t node) {
    for (std::int64_t j = 0; j < width; ++j)
      x[node * width + j] += signal * centre[label[node] * width + j];
  });
  return features;
}

void check(const GeneratorOptions& options) {
  const auto require_within = [](std::string_view name, auto value, auto low, auto high) {
    require(value >= low && value <= high, "generate", "{} must be from {} to {}, found {}", name,
            low, high, value);
  };
  require_within("the number of nodes", options.num_nodes, 1, kMaxNodes);
  require_within("the number of classes", options.num_classes, 1, options.num_nodes);
  require_within("the number of features", options.num_features, 0, kMaxNodes);
  require_within("homophily", options.homophily, 0, 1);
  require(options.num_edges >= 0, "generate", "the number of edges must not be negative, found {}",
          options.num_edges);
  // An edge is held as drawn, in the builder's buckets, and in the graph.
  const auto per_node = static_cast<double>(4 * options.num_features + 32);
  require_memory("generating this graph", 28 * static_cast<double>(options.num_edges) +
                                              per_node * static_cast<double>(options.num_nodes));
}

}  // namespace

Dataset generate_dataset(const GeneratorOptions& options) {
  check(options);
  const RandomKey key(options.seed);
  const Tensor names = random_permutation(options.num_nodes, key.fork(kNames));
  const auto* const name = names.data<NodeId>();
  Tensor y = Tensor::empty({{options.num_nodes}, DType::kInt64});
  auto* const label = y.mutable_data<std::int64_t>();
  for (std::int64_t v = 0; v < options.num_nodes; ++v) label[name[v]] = v % options.num_classes;

  const Split split = random_split(y, {.seed = options.seed});
  return {.graph = draw_graph(options, name, key),
          .x = options.num_features > 0 ? draw_features(options, label, key) : Tensor(),
          .y = y,
          .num_classes = options.num_classes,
          .train = split.train,
          .val = split.val,
          .test = split.test};
}

}  // namespace nearhop
