#include <nearhop/engine/check.h>
#include <nearhop/engine/op.h>
#include <nearhop/engine/random.h>
#include <nearhop/graph/parts/halo.h>
#include <nearhop/graph/permutation.h>
#include <nearhop/graph/sampling/pairs.h>
#include <nearhop/jobs/shares.h>
#include <nearhop/models/sparse_grad.h>
#include <nearhop/ops/concat/concat.h>
#include <nearhop/ops/elementwise/elementwise.h>

#include <numeric>

namespace nearhop {
namespace {

class SumOverRanks final : public PortableOp {
 public:
  explicit SumOverRanks(const Ranks& ranks) : ranks_(&ranks) {}

  std::string_view name() const override { return "all_reduce"; }
  OpTraits traits() const override { return {.overwritable = {0}}; }
  std::vector<TensorSpec> infer(Inputs in) const override { return {in[0].spec()}; }
  void run(const Context& /*context*/, Inputs in, Outputs out) const override {
    out[0].copy_from(ranks_->all_reduce(in[0]));
  }

 private:
  const Ranks* ranks_;
};

std::function<void(std::span<double>)> sum_over(const Ranks& ranks) {
  if (ranks.size() == 1) return {};
  return [&ranks](std::span<double> values) {
    // Rows are counted even while a plan is being recorded.
    run_lasting([&] {
      const Tensor own = Tensor::of(std::vector(values.begin(), values.end()));
      std::copy_n(ranks.all_reduce(own).data<double>(), values.size(), values.begin());
    });
  };
}

// A row's edges are numbered from its `first`, in the order of their sources in the whole graph.
// The columns of features, for which there are no `sources`, are in order already.
Tensor number_by_rows(const Graph& graph,
                      const std::function<std::int64_t(std::int64_t row)>& first,
                      const Tensor& sources) {
  const Graph on_cpu = graph.local().unweighted().to(Device{});
  const CsrView csr(on_cpu.structure());
  const auto* const source = sources.data<NodeId>();
  Tensor numbers = Tensor::empty({{csr.num_edges}, DType::kInt64});
  auto* const number = numbers.mutable_data<std::int64_t>();
  parallel_for(csr.num_dst, grain_for(8 * csr.typical_degree()),
               [&](std::int64_t begin, std::int64_t end) {
                 std::vector<std::pair<NodeId, std::int64_t>> order;
                 for (std::int64_t row = begin; row < end; ++row) {
                   order.clear();
                   for (std::int64_t e = csr.offsets[row]; e < csr.offsets[row + 1]; ++e)
                     order.emplace_back(source != nullptr ? source[csr.src[e]] : 0, e);
                   if (source != nullptr) std::ranges::sort(order);
                   std::int64_t next = first(row);
                   for (const auto& edge : order) number[edge.second] = next++;
                 }
               });
  return numbers;
}

// The positions in the whole graph's CSR order, for a graph with a row for each of `own`.
Tensor whole_positions(const Ranks& ranks, const Graph& graph, const Tensor& own,
                       const Tensor& sources) {
  return graph.structure().memo().get("whole_positions", [&] {
    const auto nodes = span_of(own);
    const auto own_degrees = graph.local().in_degrees().to_vector<std::int64_t>();
    std::vector<std::int64_t> starts(ranks.all_reduce(own.numel()));
    for (std::size_t row = 0; row < nodes.size(); ++row) starts[nodes[row]] = own_degrees[row];
    starts = ranks.all_reduce(Tensor::of(starts)).to_vector<std::int64_t>();
    std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), std::int64_t{0});
    return number_by_rows(graph, [&](std::int64_t row) { return starts[nodes[row]]; }, sources);
  });
}

// The numbers of `count` things that follow those of the ranks before.
Tensor following_numbers(const Ranks& ranks, std::int64_t count) {
  std::vector<double> before(ranks.size());
  std::fill(before.begin() + ranks.rank() + 1, before.end(), static_cast<double>(count));
  sum_over(ranks)(before);
  std::vector<std::int64_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), static_cast<std::int64_t>(before[ranks.rank()]));
  return Tensor::of(numbers);
}

// A rank may miss a parameter that another reaches, as it does the decoder's if it has no examples.
std::vector<Tensor> reached_on_any(const Ranks& ranks, const std::vector<Tensor>& parameters) {
  std::vector<double> counts;
  counts.reserve(parameters.size());
  for (const Tensor& parameter : parameters) {
    require(SparseGrad::of(parameter) == nullptr, "train", "ranks cannot share sparse gradients");
    counts.push_back(parameter.requires_grad() && parameter.grad().defined() ? 1 : 0);
  }
  sum_over(ranks)(counts);
  std::vector<Tensor> reached;
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    if (counts[i] > 0) reached.push_back(parameters[i]);
  }
  return reached;
}

}  // namespace

Share share_of_part(const Ranks& ranks, const Graph& graph) {
  if (!graph.is_part()) return {};
  const Tensor nodes = halo_of(graph).nodes();
  const Tensor own = nodes.narrow(0, 0, graph.num_dst());
  return {.rows = own.to(DType::kInt64),
          .edges = [=, &ranks](const Graph& of) { return whole_positions(ranks, of, own, nodes); },
          .entries = [=, &ranks](const Graph& of) { return whole_positions(ranks, of, own, {}); },
          .sum = sum_over(ranks)};
}

Share share_of_sample(const Ranks& ranks, const Sample& sample) {
  const Tensor nodes = sample.nodes.to(Device{});
  // Each node's edges begin at a place of its own, low enough to be multiplied by any width.
  const auto first = [nodes, node = nodes.data<NodeId>()](std::int64_t row) {
    return static_cast<std::int64_t>(RandomKey(0).bits(node[row]) >> 20U);
  };
  return {.rows = nodes.to(DType::kInt64),
          .edges = [=](const Graph& block) { return number_by_rows(block, first, nodes); },
          .entries = [=](const Graph& pattern) { return number_by_rows(pattern, first, {}); },
          .sum = sum_over(ranks)};
}

Share share_of_graphs(const Ranks& ranks, const GraphBatch& batch) {
  if (ranks.size() == 1) return {};
  const auto edges = [&ranks](const Graph& of) { return following_numbers(ranks, of.num_edges()); };
  return {following_numbers(ranks, batch.num_nodes()), following_numbers(ranks, batch.num_graphs()),
          edges, edges, sum_over(ranks)};
}

Term::Term(const Ranks& ranks, std::int64_t examples, std::int64_t values) : examples_(examples) {
  if (ranks.size() == 1) return;
  std::array all{static_cast<double>(examples), static_cast<double>(values)};
  sum_over(ranks)(all);
  examples_ = static_cast<std::int64_t>(all[0]);
  weight_ = values > 0 ? static_cast<double>(values) / all[1] : 0;
}

Tensor Term::of(const Tensor& outputs, const std::function<Tensor()>& mean) const {
  // The gradient too is computed from the outputs, or a plan would take it for a constant.
  if (weight_ == 0) return sum(mul(mul(outputs, 0.0), outputs));
  return weight_ == 1 ? mean() : mul(mean(), weight_);
}

Tensor sum_gradients(const Ranks& ranks, const std::vector<Tensor>& parameters,
                     const Tensor& loss) {
  if (ranks.size() == 1) return loss;
  const NoGrad no_grad;
  const DType dtype = parameters.front().dtype();
  const std::vector<Tensor> reached = reached_on_any(ranks, parameters);
  std::vector<Tensor> flat;
  for (const Tensor& parameter : reached) {
    const Tensor& grad = parameter.grad();
    flat.push_back(grad.defined() ? grad.to(dtype).contiguous().view({grad.numel()})
                                  : Tensor::zeros({{parameter.numel()}, dtype}, loss.device()));
  }
  flat.push_back(loss.to(dtype).view({1}));
  const Tensor sums = call(SumOverRanks(ranks), concat(std::move(flat), 0));
  std::int64_t at = 0;
  for (const Tensor& parameter : reached) {
    parameter.autograd().grad =
        sums.narrow(0, at, parameter.numel()).view(parameter.shape()).to(parameter.dtype());
    at += parameter.numel();
  }
  return sums.narrow(0, at, 1).clone().view({});
}

}  // namespace nearhop
