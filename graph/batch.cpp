#include <nearhop/engine/check.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/graph/batch.h>
#include <nearhop/graph/permutation.h>
#include <nearhop/graph/transpose.h>
#include <nearhop/graph/validation.h>

#include <cstring>

namespace nearhop {
namespace {

constexpr std::string_view kBatchGraphs = "batch_graphs";

// Some nodes, edges or graphs: where they are, and where they go in the batch.
struct Range {
  std::int64_t end() const { return to + count; }
  std::int64_t shift() const { return to - from; }

  std::int64_t from = 0;
  std::int64_t count = 0;
  std::int64_t to = 0;
};

// Neighbouring graphs of one source.
struct Block {
  const GraphBatch* source = nullptr;
  Range graphs;
  Range nodes;
  Range edges;
};

std::string form_of(const Tensor& values) {
  if (!values.defined()) return "missing";
  return fmt::format("{} of width {}", values.dtype(), values.cols());
}

// Each source's tensor must have a row for each of its things, and the form of the first one's.
void check_rows(std::string_view name, const Tensor& values, const Tensor& first,
                std::int64_t count, std::string_view things, std::int64_t index) {
  if (!values.defined() && !first.defined()) return;
  if (!values.defined() || !first.defined() || values.dtype() != first.dtype() ||
      values.cols() != first.cols()) {
    fail(kBatchGraphs, "{} is {} in graph 0, but {} in graph {}", name, form_of(first),
         form_of(values), index);
  }
  require(values.rank() > 0 && values.rows() == count, kBatchGraphs,
          "{} of graph {} must have a row for each of its {} {}, found shape {}", name, index,
          count, things, values.shape());
  require(values.device().is_cpu(), kBatchGraphs, "{} of graph {} must be on the CPU, found {}",
          name, index, values.device());
}

void check(const GraphBatch& batch, const GraphBatch& first, std::int64_t index) {
  const Graph& graph = batch.graph;
  require(graph.device().is_cpu(), kBatchGraphs, "graph {} must be on the CPU, found {}", index,
          graph.device());
  check_square(kBatchGraphs, graph.structure());
  const Tensor& offsets = batch.offsets;
  require(!offsets.defined() ||
              (offsets.rank() == 1 && offsets.numel() > 0 && offsets.dtype() == DType::kInt64 &&
               offsets.device().is_cpu() && offsets.is_contiguous()),
          kBatchGraphs, "offsets of graph {} must be a contiguous int64 vector on the CPU", index);
  check_rows("x", batch.x, first.x, batch.num_nodes(), "nodes", index);
  check_rows("edge_attr", batch.edge_attr, first.edge_attr, graph.num_edges(), "edges", index);
  check_rows("the weight", graph.csr_weight(), first.graph.csr_weight(), graph.num_edges(), "edges",
             index);
  check_rows("y", batch.y, first.y, batch.num_graphs(), "graphs", index);
}

std::int64_t first_node(const GraphBatch& batch, std::int64_t graph) {
  if (batch.offsets.defined()) return batch.offsets.data<std::int64_t>()[graph];
  return graph * batch.num_nodes();
}

class Joiner {
 public:
  /// `first` gives the forms of the tensors.
  explicit Joiner(const GraphBatch& first) : first_(first) {}

  void add(const GraphBatch& source, std::int64_t graph, std::int64_t count) {
    const CsrView csr(source.graph.structure());
    const std::int64_t begin = first_node(source, graph);
    const std::int64_t end = first_node(source, graph + count);
    require(begin >= 0 && begin <= end && end <= csr.num_dst, kBatchGraphs,
            "offsets must rise from 0 to the {} nodes, found {} and then {}", csr.num_dst, begin,
            end);
    last_ = {&source,
             {graph, count, last_.graphs.end()},
             {begin, end - begin, last_.nodes.end()},
             {csr.offsets[begin], csr.offsets[end] - csr.offsets[begin], last_.edges.end()}};
    blocks_.push_back(last_);
  }

  GraphBatch join(const Tensor& edge_order) const {
    const Tensor weight = rows(&Block::edges, [](auto& from) { return from.graph.csr_weight(); });
    return {Graph(structure(), weight, edge_order),
            rows(&Block::nodes, [](auto& from) { return from.x; }),
            rows(&Block::edges, [](auto& from) { return from.edge_attr; }),
            rows(&Block::graphs, [](auto& from) { return from.y; }), offsets()};
  }

  /// Joins permutations of the sources' edges, which order_of(source) gives.
  template <class OrderOf>
  Tensor order(const OrderOf& order_of) const {
    Tensor joined = Tensor::empty({{last_.edges.end()}, index_type_for(last_.edges.end())});
    dispatch_index(joined.dtype(), [&]<class Index>() {
      auto* const out = joined.mutable_data<Index>();
      for_each_block(last_.edges.end(), [&](const Block& block) {
        const EdgeNumbers number = order_of(*block.source);
        const Range edges = block.edges;
        for (std::int64_t e = 0; e < edges.count; ++e) {
          out[edges.to + e] = static_cast<Index>(number[edges.from + e] + edges.shift());
        }
      });
    });
    return joined;
  }

 private:
  template <class Body>
  void for_each_block(std::int64_t elements, const Body& body) const {
    parallel_each(std::ssize(blocks_), elements / (std::ssize(blocks_) + 1),
                  [&](std::int64_t i) { body(blocks_[i]); });
  }

  std::shared_ptr<const Structure> structure() const {
    const std::int64_t num_nodes = last_.nodes.end();
    check_node_counts(kBatchGraphs, num_nodes);
    Tensor offsets = Tensor::empty({{num_nodes + 1}, DType::kInt64});
    Tensor src = Tensor::empty({{last_.edges.end()}, DType::kInt32});
    auto* const out_offsets = offsets.mutable_data<std::int64_t>();
    auto* const out_src = src.mutable_data<NodeId>();
    out_offsets[num_nodes] = src.numel();
    for_each_block(num_nodes + src.numel(), [&](const Block& block) {
      const CsrView csr(block.source->graph.structure());
      const Range nodes = block.nodes;
      const Range edges = block.edges;
      for (std::int64_t i = 0; i < nodes.count; ++i) {
        out_offsets[nodes.to + i] = csr.offsets[nodes.from + i] + edges.shift();
      }
      // Seen as unsigned, a source before the block is far past its end.
      std::uint32_t strays = 0;
      for (std::int64_t e = 0; e < edges.count; ++e) {
        const auto local = static_cast<std::uint32_t>(csr.src[edges.from + e] - nodes.from);
        strays |= local >= static_cast<std::uint32_t>(nodes.count) ? 1 : 0;
        out_src[edges.to + e] = static_cast<NodeId>(local + nodes.to);
      }
      require(strays == 0, kBatchGraphs, "an edge enters graph {} from another graph",
              block.graphs.from);
    });
    return std::make_shared<const Structure>(num_nodes, offsets, src);
  }

  template <class Pick>
  Tensor rows(Range Block::* kind, const Pick& pick) const {
    const Tensor like = pick(first_);
    if (!like.defined()) return {};
    Tensor joined = Tensor::empty({like.shape().with(0, (last_.*kind).end()), like.dtype()});
    auto* const out = joined.mutable_matrix().template row<std::byte>(0);
    const auto item = static_cast<std::int64_t>(size_of(like.dtype()));
    const std::int64_t row_bytes = like.cols() * item;
    for_each_block(joined.numel(), [&](const Block& block) {
      const Range range = block.*kind;
      const MatrixRef from = pick(*block.source).matrix();
      const std::int64_t run = from.ld * item == row_bytes ? range.count : 1;
      for (std::int64_t i = 0; i < range.count; i += run) {
        std::memcpy(out + (range.to + i) * row_bytes, from.row<std::byte>((range.from + i) * item),
                    run * row_bytes);
      }
    });
    return joined;
  }

  Tensor offsets() const {
    std::vector<std::int64_t> begins;
    for (const Block& block : blocks_) {
      for (std::int64_t i = 0; i < block.graphs.count; ++i) {
        begins.push_back(first_node(*block.source, block.graphs.from + i) + block.nodes.shift());
      }
    }
    begins.push_back(last_.nodes.end());
    return Tensor::of(begins);
  }

  const GraphBatch& first_;
  std::vector<Block> blocks_;
  Block last_;
};

}  // namespace

GraphBatch GraphBatch::to(Device device) const {
  GraphBatch moved = *this;
  moved.graph = graph.to(device);
  for (Tensor* tensor : {&moved.x, &moved.edge_attr, &moved.y, &moved.offsets}) {
    if (tensor->defined()) *tensor = tensor->to(device);
  }
  return moved;
}

GraphBatch batch_graphs(std::span<const GraphBatch> graphs) {
  require(!graphs.empty(), kBatchGraphs, "expected at least one graph");
  Joiner joiner(graphs.front());
  bool is_sorted = true;
  for (const GraphBatch& part : graphs) {
    check(part, graphs.front(), &part - graphs.data());
    if (part.offsets.defined())
      checked_offsets(kBatchGraphs, part.offsets, part.num_nodes(), "nodes");
    joiner.add(part, 0, part.num_graphs());
    is_sorted = is_sorted && !part.graph.edge_order().defined();
  }
  const auto own_order = [](const GraphBatch& part) { return EdgeNumbers(part.graph); };
  return joiner.join(is_sorted ? Tensor() : joiner.order(own_order));
}

GraphBatch batch_graphs(const GraphBatch& all, std::span<const std::int64_t> numbers) {
  check(all, all, 0);
  require(!all.graph.edge_order().defined(), kBatchGraphs,
          "to take some of the graphs, their edges must be in CSR order; see Graph::sorted()");
  Joiner joiner(all);
  for (const std::int64_t& number : numbers) {
    require(number >= 0 && number < all.num_graphs(), kBatchGraphs,
            "numbers[{}] is {}; expected a graph number from 0 and below {}",
            &number - numbers.data(), number, all.num_graphs());
    joiner.add(all, number, 1);
  }
  GraphBatch batch = joiner.join({});
  if (all.graph.is_symmetric()) {
    const SortedEdges reverse = transpose_of(all.graph.shared_structure());
    const EdgeNumbers reverse_of(Graph(reverse.structure, {}, reverse.order));
    declare_symmetric(batch.graph.structure(),
                      joiner.order([&](const GraphBatch& /*all*/) { return reverse_of; }));
  }
  return batch;
}

}  // namespace nearhop
