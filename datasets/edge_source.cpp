#include <nearhop/datasets/edge_source.h>
#include <nearhop/datasets/table/reader.h>
#include <nearhop/datasets/text.h>
#include <nearhop/datasets/whole_graph.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/parallel.h>

namespace nearhop {
namespace {

static_assert(kIdPadding <= PaddedText::kPadding);

// A graph in memory, as batches of its nodes and then of its edges.
class GraphRows {
 public:
  GraphRows(NamedGraph named, std::string name, const InputOptions& options)
      : named_(std::move(named)),
        name_(std::move(name)),
        edges_(named_.graph.edges()),
        has_two_sides_(options.bipartite && !named_.ids.is_bipartite()) {
    if (!named_.graph.is_weighted()) return;
    weight_ = named_.graph.weight().to(DType::kFloat32);
    const auto* const weight = weight_.data<float>();
    const bool allows_negative = options.allow_negative_weights;
    const auto is_unfit = [=](std::int64_t e) {
      return !std::isfinite(weight[e]) || (weight[e] < 0 && !allows_negative);
    };
    if (const auto e = find_first(weight_.numel(), is_unfit)) {
      fail<FileError>(place(*e),
                      "expected a finite float32 weight{}, found {}; --weight none "
                      "leaves the weights out",
                      allows_negative ? "" : " that is not negative", weight[*e]);
    }
  }

  const NamedGraph& named() const { return named_; }
  double progress() const {
    return static_cast<double>(next_) / static_cast<double>(std::max<std::int64_t>(size(), 1));
  }

  bool read_round(const EdgeSource::Consume& consume) {
    const std::int64_t count = std::min(kRoundBatches, size() - next_);
    run_workers(count, [&](TaskQueue& queue) {
      while (const auto task = queue.next()) emit(next_ + *task, consume, queue.worker());
    });
    next_ += count;
    return count > 0;
  }

 private:
  static constexpr std::int64_t kBatchRows = 1 << 13;
  static constexpr std::int64_t kRoundBatches = 32;

  std::int64_t node_batches() const { return ceil_div(named_.ids.size(), kBatchRows); }
  std::int64_t size() const {
    return node_batches() + ceil_div(named_.graph.num_edges(), kBatchRows);
  }

  std::array<std::int64_t, 2> ends(std::int64_t edge) const {
    return {edges_.src.data<NodeId>()[edge],
            named_.first_dst_id() + edges_.dst.data<NodeId>()[edge]};
  }

  std::string place(std::int64_t edge) const {
    const auto [src, dst] = ends(edge);
    return fmt::format("{}: the edge from {} to {}", name_, excerpt(named_.ids[src]),
                       excerpt(named_.ids[dst]));
  }

  // Copies, for the sake of the padding.
  std::vector<std::string_view> texts(const std::vector<std::int64_t>& nodes,
                                      PaddedText& room) const {
    std::int64_t bytes = 0;
    for (const std::int64_t node : nodes) bytes += std::ssize(named_.ids[node]);
    room.resize(bytes);
    std::vector<std::string_view> views;
    views.reserve(nodes.size());
    for (char* out = room.data(); const std::int64_t node : nodes) {
      views.emplace_back(out, named_.ids[node].copy(out, bytes));
      out += views.back().size();
    }
    return views;
  }

  void emit(std::int64_t sequence, const EdgeSource::Consume& consume, int worker) const {
    const bool is_of_nodes = sequence < node_batches();
    const std::int64_t begin = (is_of_nodes ? sequence : sequence - node_batches()) * kBatchRows;
    const std::int64_t end =
        std::min(begin + kBatchRows, is_of_nodes ? named_.ids.size() : named_.graph.num_edges());
    std::array<std::vector<std::int64_t>, 2> nodes;
    for (std::int64_t i = begin; i < end; ++i) {
      for (const int side : {0, 1}) {
        if (!is_of_nodes) {
          nodes.at(side).push_back(ends(i).at(side));
        } else if (has_two_sides_ || named_.ids.side(i) == static_cast<Side>(side)) {
          nodes.at(side).push_back(i);
        }
      }
    }
    std::array<PaddedText, 2> room;
    const std::vector<std::string_view> src = texts(nodes[0], room[0]);
    const std::vector<std::string_view> dst = texts(nodes[1], room[1]);
    if (is_of_nodes)
      return consume({.sequence = sequence, .src_nodes = src, .dst_nodes = dst}, worker);
    EdgeBatch batch{.sequence = sequence, .src = src, .dst = dst};
    if (weight_.defined()) batch.weight = {weight_.data<float>() + begin, src.size()};
    batch.place = [&](std::int64_t row) { return place(begin + row); };
    consume(batch, worker);
  }

  NamedGraph named_;
  std::string name_;
  EdgeList edges_;
  Tensor weight_;
  bool has_two_sides_;
  std::int64_t next_ = 0;
};

}  // namespace

// One of the two is set.
struct EdgeSource::State {
  InputOptions options;
  std::unique_ptr<table::Reader> table{};
  std::unique_ptr<GraphRows> graph{};
};

EdgeSource::EdgeSource(const InputPaths& paths, const InputOptions& options)
    : state_(std::make_unique<State>(State{options})) {
  if (const InputFormat format = input_format(paths); format == InputFormat::kTable) {
    state_->table =
        std::make_unique<table::Reader>(table::Schema(table::Kind::kEdges, options), paths);
  } else {
    state_->graph = std::make_unique<GraphRows>(read_whole(paths[0], format, options),
                                                paths[0].string(), options);
  }
}

EdgeSource::EdgeSource(ArrowArrayStream* table, const InputOptions& options)
    : state_(std::make_unique<State>(State{options})) {
  state_->table =
      std::make_unique<table::Reader>(table::Schema(table::Kind::kEdges, options), table);
}

EdgeSource::EdgeSource(EdgeSource&&) noexcept = default;
EdgeSource& EdgeSource::operator=(EdgeSource&&) noexcept = default;
EdgeSource::~EdgeSource() = default;

const InputOptions& EdgeSource::options() const { return state_->options; }

bool EdgeSource::is_weighted() const {
  return state_->table != nullptr ? state_->table->schema().num_numbers() > 0
                                  : state_->graph->named().graph.is_weighted();
}

bool EdgeSource::is_bipartite() const {
  return options().bipartite ||
         (state_->graph != nullptr && state_->graph->named().ids.is_bipartite());
}

bool EdgeSource::read_round(const Consume& consume) {
  if (state_->graph != nullptr) return state_->graph->read_round(consume);
  return state_->table->read_round([&](const table::Rows& rows, std::int64_t sequence, int worker) {
    consume({sequence, rows.first, rows.second, rows.numbers, {}, {}, std::cref(rows.place)},
            worker);
  });
}

double EdgeSource::progress() const {
  return state_->table != nullptr ? state_->table->progress() : state_->graph->progress();
}

const InputSummary& EdgeSource::summary() const {
  return state_->table != nullptr ? state_->table->summary() : state_->graph->named().summary;
}

}  // namespace nearhop
