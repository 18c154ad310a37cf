#include <nearhop/engine/parallel.h>
#include <nearhop/graph/communities.h>

#include <array>
#include <atomic>
#include <numeric>

namespace nearhop {
namespace {

constexpr int kNodeSamples = 16;     // neighbours that a node looks at
constexpr int kClusterSamples = 96;  // and that a cluster does
constexpr int kNodeRounds = 3;
constexpr int kClusterRounds = 5;
constexpr int kPolishRounds = 2;
constexpr int kMaxLevels = 8;

using Labels = Buffer<NodeId>;

template <class T>
T load(T& shared) {
  return std::atomic_ref(shared).load(std::memory_order_relaxed);
}

// A graph of nodes or clusters, in which each keeps an even sample of its neighbours.
struct Level {
  explicit Level(std::int64_t count) : offsets(count + 1), volume(count), degree(count) {}

  std::int64_t size() const { return volume.size(); }
  std::span<NodeId> sample(std::int64_t v) const {
    return {neighbours.data() + offsets[v], neighbours.data() + offsets[v + 1]};
  }
  void make_room(std::int64_t most_samples) {
    offsets[0] = 0;
    for (std::int64_t v = 0; v < size(); ++v) {
      offsets[v + 1] = offsets[v] + std::min(degree[v], most_samples);
    }
    neighbours = Buffer<NodeId>(offsets[size()]);
  }

  Buffer<std::int64_t> offsets;
  Buffer<NodeId> neighbours;
  Buffer<std::int64_t> volume;  // edges into the members
  Buffer<std::int64_t> degree;  // those among them that the sample stands for
};

// Counts the labels in one sample, in a small open-addressed table.
class Tally {
 public:
  struct Entry {
    NodeId label;
    int count;
  };

  void add(NodeId label) {
    std::uint32_t slot = static_cast<std::uint32_t>(label) * 0x9E3779B1U >> (32 - kSlotBits);
    // One branch, taken only at a collision: whether a label is new cannot be predicted.
    while (std::min<std::uint32_t>(table_[slot].count, table_[slot].label ^ label) != 0) {
      slot = (slot + 1) % table_.size();
    }
    used_[size_] = slot;
    size_ += table_[slot].count == 0 ? 1 : 0;
    table_[slot] = {label, table_[slot].count + 1};
  }

  template <class Visit>
  void drain(const Visit& visit) {
    while (size_ > 0) visit(std::exchange(table_[used_[--size_]], {}));
  }

 private:
  static constexpr unsigned kSlotBits = 10;

  std::array<Entry, 1U << kSlotBits> table_{};
  std::array<std::uint16_t, kClusterSamples + 1> used_{};
  int size_ = 0;
};

Labels identity(std::int64_t count) {
  Labels labels(count);
  std::iota(labels.begin(), labels.end(), 0);
  return labels;
}

Level sample_nodes(const CsrView& csr) {
  Level nodes(csr.num_dst);
  for (std::int64_t v = 0; v < csr.num_dst; ++v) {
    nodes.volume[v] = nodes.degree[v] = std::min<std::int64_t>(csr.degree(v), kNodeSamples);
  }
  nodes.make_room(kNodeSamples);
  parallel_each(csr.num_dst, kNodeSamples, [&](std::int64_t v) {
    const auto sample = nodes.sample(v);
    if (sample.empty()) return;
    const std::int64_t step = csr.degree(v) / std::ssize(sample);
    // Starting at different places keeps the low node numbers from being everyone's choice.
    std::int64_t e = csr.offsets[v] + v % (csr.degree(v) - step * (std::ssize(sample) - 1));
    for (NodeId& neighbour : sample) neighbour = csr.src[std::exchange(e, e + step)];
  });
  return nodes;
}

// Moves each member of `level` to the label that gains most modularity, `rounds` times over.
void move_to_best_labels(const Level& level, const Labels& label, int rounds, bool repeatable) {
  const Buffer<std::int64_t> volume(level.size());
  std::ranges::fill(volume, 0);
  for (std::int64_t v = 0; v < level.size(); ++v) volume[label[v]] += level.volume[v];
  const auto total = static_cast<float>(std::reduce(volume.begin(), volume.end()));

  const auto move = [&](std::int64_t v, Tally& tally) {
    const auto sample = level.sample(v);
    if (sample.empty()) return;
    for (const NodeId neighbour : level.sample(std::min(v + 2, level.size() - 1))) {
      __builtin_prefetch(&label[neighbour]);
    }
    for (const NodeId neighbour : sample) {
      const NodeId vote = load(label[neighbour]);
      __builtin_prefetch(&volume[vote]);
      tally.add(vote);
    }
    const NodeId current = load(label[v]);
    const std::int64_t own = level.volume[v];
    // The votes that a label would get by chance, per unit of its volume.
    const float chance = static_cast<float>(own) * static_cast<float>(sample.size()) /
                         (static_cast<float>(level.degree[v]) * total);
    const auto gain = [&](Tally::Entry entry) {
      const std::int64_t others = load(volume[entry.label]) - (entry.label == current ? own : 0);
      return static_cast<float>(entry.count) - chance * static_cast<float>(others);
    };
    NodeId best = current;
    float best_gain = gain({current, 0});
    tally.drain([&](Tally::Entry entry) {
      const float candidate = gain(entry);
      best = candidate > best_gain ? entry.label : best;
      best_gain = std::max(best_gain, candidate);
    });
    if (best == current) return;
    std::atomic_ref(label[v]).store(best, std::memory_order_relaxed);
    std::atomic_ref(volume[current]).fetch_sub(own, std::memory_order_relaxed);
    std::atomic_ref(volume[best]).fetch_add(own, std::memory_order_relaxed);
  };
  for (int round = 0; round < rounds; ++round) {
    parallel_for(level.size(), repeatable ? level.size() + 1 : 512,
                 [&](std::int64_t begin, std::int64_t end) {
                   Tally tally;
                   for (std::int64_t v = begin; v < end; ++v) move(v, tally);
                 });
  }
}

// Renumbers the labels from 0 without gaps, and returns how many there are.
NodeId compact(const Labels& label) {
  const Labels number(label.size());
  std::ranges::fill(number, -1);
  NodeId count = 0;
  for (NodeId& value : label) {
    if (number[value] < 0) number[value] = count++;
    value = number[value];
  }
  return count;
}

// Sorts `order` by label, stably, and returns where each label's nodes begin.
Buffer<std::int64_t> group_by(const Labels& label, NodeId num_labels, Buffer<NodeId>& order) {
  Buffer<std::int64_t> begin(std::int64_t{num_labels} + 1);
  std::ranges::fill(begin, 0);
  for (const NodeId value : label) ++begin[value + 1];
  std::exclusive_scan(begin.begin() + 1, begin.end(), begin.begin() + 1, std::int64_t{0});
  Buffer<NodeId> grouped(order.size());
  for (const NodeId node : order) grouped[begin[label[node] + 1]++] = node;
  order = std::move(grouped);
  return begin;
}

// Groups `order` by cluster, and samples the edges that join different clusters.
Level sample_clusters(const Level& nodes, const Labels& cluster, NodeId count,
                      Buffer<NodeId>& order) {
  const Buffer<std::int64_t> begin = group_by(cluster, count, order);
  Level clusters(count);
  std::ranges::fill(clusters.volume, 0);
  for (std::int64_t v = 0; v < nodes.size(); ++v) clusters.volume[cluster[v]] += nodes.volume[v];
  std::ranges::copy(clusters.volume, clusters.degree.begin());
  clusters.make_room(kClusterSamples);

  // Members are visited with a stride, so a large cluster costs no more than a small one.
  const Buffer<std::int64_t> kept(count);
  parallel_each(count, kClusterSamples, [&](std::int64_t c) {
    const auto sample = clusters.sample(c);
    const std::int64_t stride = 1 + clusters.volume[c] / (4 * kClusterSamples);
    std::int64_t seen = 0;
    std::size_t size = 0;
    for (std::int64_t i = begin[c]; i < begin[c + 1]; i += stride) {
      for (const NodeId neighbour : nodes.sample(order[i])) {
        if (size == sample.size()) break;
        ++seen;
        sample[size] = cluster[neighbour];
        size += cluster[neighbour] != c ? 1 : 0;
      }
    }
    kept[c] = static_cast<std::int64_t>(size);
    clusters.degree[c] = seen > 0 ? clusters.volume[c] * kept[c] / seen : 0;
  });
  // Close the gaps that edges inside a cluster left.
  std::int64_t end = 0;
  for (NodeId c = 0; c < count; ++c) {
    const NodeId* const sample = clusters.sample(c).data();
    clusters.offsets[c] = end;
    for (std::int64_t i = 0; i < kept[c]; ++i) clusters.neighbours[end++] = sample[i];
  }
  clusters.offsets[count] = end;
  return clusters;
}

}  // namespace

Buffer<NodeId> community_order(const CsrView& csr, bool repeatable) {
  const Level nodes = sample_nodes(csr);
  Buffer<NodeId> order = identity(nodes.size());
  const Labels cluster = identity(nodes.size());
  move_to_best_labels(nodes, cluster, kNodeRounds, repeatable);
  NodeId count = compact(cluster);
  for (int level = 0; level < kMaxLevels; ++level) {
    const Labels parent = identity(count);
    move_to_best_labels(sample_clusters(nodes, cluster, count, order), parent, kClusterRounds,
                        repeatable);
    const NodeId before = std::exchange(count, compact(parent));
    for (NodeId& label : cluster) label = parent[label];
    if (count > before - before / 10) break;
  }
  // Early moves had few votes to go on. Now that labels are whole communities, nodes choose again.
  move_to_best_labels(nodes, cluster, kPolishRounds, repeatable);
  group_by(cluster, count, order);
  return order;
}

}  // namespace nearhop
