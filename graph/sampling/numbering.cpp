#include <nearhop/engine/check.h>
#include <nearhop/graph/sampling/numbering.h>

#include <bit>

namespace nearhop {
namespace {

constexpr NodeId kUnseen = -1;

// A slot for every node of the graph.
class DirectTable {
 public:
  explicit DirectTable(std::int64_t num_nodes) : slots_(num_nodes) {
    std::ranges::fill(slots_, kUnseen);
  }
  void prefetch(NodeId node) const { __builtin_prefetch(&slots_[node]); }
  NodeId& operator[](NodeId node) const { return slots_[node]; }

 private:
  Buffer<NodeId> slots_;
};

// Linear probing, at most half full.
class HashTable {
 public:
  explicit HashTable(std::int64_t most_nodes)
      : slots_(static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(2 * most_nodes + 2))),
        shift_(std::countl_zero<std::uint64_t>(slots_.size() - 1)) {
    std::ranges::fill(slots_, Slot{kUnseen, kUnseen});
  }
  void prefetch(NodeId node) const { __builtin_prefetch(&slots_[home(node)]); }
  NodeId& operator[](NodeId node) const {
    std::int64_t i = home(node);
    // One test for "neither this node nor empty": which of those two it is cannot be predicted.
    while (std::min<std::uint32_t>(slots_[i].node ^ node, slots_[i].node ^ kUnseen) != 0) {
      i = (i + 1) & (slots_.size() - 1);
    }
    slots_[i].node = node;
    return slots_[i].number;
  }

 private:
  struct Slot {
    NodeId node;
    NodeId number;
  };

  std::int64_t home(NodeId node) const {
    constexpr std::uint64_t kGolden = 0x9E3779B97F4A7C15;
    return static_cast<std::int64_t>(static_cast<std::uint64_t>(node) * kGolden >> shift_);
  }

  Buffer<Slot> slots_;
  int shift_;
};

template <class Table>
NumberedNodes renumber_with(const Table& table, std::span<const NodeId> known,
                            std::span<NodeId> met, std::int64_t most_nodes) {
  constexpr std::size_t kAhead = 32;
  NumberedNodes result{Tensor::empty({{most_nodes + 1}, DType::kInt32}), {}};
  auto* const nodes = result.nodes.mutable_data<NodeId>();
  NodeId count = 0;
  for (const NodeId node : known) {
    table.prefetch(known[std::min(count + kAhead, known.size() - 1)]);
    NodeId& number = table[node];
    if (number == kUnseen) {
      number = count;
    } else {
      result.repeats.push_back({count, number});
    }
    nodes[count++] = node;
  }
  for (std::size_t i = 0; i < met.size(); ++i) {
    table.prefetch(met[std::min(i + kAhead, met.size() - 1)]);
    // No branch: every node is appended, and only a new one is counted.
    nodes[count] = met[i];
    NodeId& slot = table[met[i]];
    const NodeId is_new = slot == kUnseen ? 1 : 0;
    slot = met[i] = static_cast<NodeId>(std::min<std::uint32_t>(slot, count));
    count += is_new;
  }
  result.nodes = result.nodes.narrow(0, 0, count);
  return result;
}

std::int64_t most_nodes_of(std::size_t known, std::size_t met, std::int64_t num_nodes) {
  const auto most = static_cast<std::int64_t>(known + std::min<std::size_t>(met, num_nodes));
  require(most <= kMaxNodes, "sample_neighbors", "a block could have {} nodes; the most is {}",
          most, kMaxNodes);
  return most;
}

}  // namespace

NumberedNodes renumber_ascending(std::span<const NodeId> known, std::span<NodeId> met,
                                 std::int64_t num_nodes) {
  const std::int64_t most_nodes = most_nodes_of(known.size(), met.size(), num_nodes);
  NumberedNodes result{Tensor::empty({{most_nodes}, DType::kInt32}), {}};
  auto* const nodes = result.nodes.mutable_data<NodeId>();
  std::vector<std::uint64_t> is_new(ceil_div(num_nodes, 64));
  const auto bit = [](NodeId node) { return std::uint64_t{1} << (node & 63); };
  for (const NodeId node : met) is_new[node >> 6] |= bit(node);

  const Buffer<NodeId> numbers(num_nodes);  // only those of the sample's nodes are set
  for (auto i = static_cast<NodeId>(known.size()); i-- > 0;) {
    is_new[known[i] >> 6] &= ~bit(known[i]);
    numbers[known[i]] = i;
  }
  NodeId count = 0;
  for (const NodeId node : known) {
    if (numbers[node] != count) result.repeats.push_back({count, numbers[node]});
    nodes[count++] = node;
  }
  for (std::size_t word = 0; word < is_new.size(); ++word) {
    for (std::uint64_t bits = is_new[word]; bits != 0; bits &= bits - 1) {
      const auto node = static_cast<NodeId>(64 * word + std::countr_zero(bits));
      numbers[node] = count;
      nodes[count++] = node;
    }
  }
  for (NodeId& node : met) node = numbers[node];
  result.nodes = result.nodes.narrow(0, 0, count);
  return result;
}

NumberedNodes renumber(std::span<const NodeId> known, std::span<NodeId> met,
                       std::int64_t num_nodes) {
  const std::int64_t most_nodes = most_nodes_of(known.size(), met.size(), num_nodes);
  // Clearing this many slots takes about as long as hashing a node.
  constexpr std::int64_t kSlotsPerNode = 16;
  return num_nodes <= kSlotsPerNode * most_nodes
             ? renumber_with(DirectTable(num_nodes), known, met, most_nodes)
             : renumber_with(HashTable(most_nodes), known, met, most_nodes);
}

}  // namespace nearhop
