#include <nearhop/engine/autocast.h>
#include <nearhop/engine/check.h>
#include <nearhop/ops/index/gather.h>
#include <nearhop/ops/matmul/matmul.h>
#include <nearhop/ops/propagate/probe.h>

#include <cmath>
#include <cstring>
#include <numeric>

namespace nearhop {
namespace {

bool have_same_bits(const Tensor& a, const Tensor& b) {
  return a.device().is_cpu() && a.is_contiguous() && b.is_contiguous() && a.numel() > 0 &&
         std::memcmp(a.matrix().data, b.matrix().data, a.numel() * size_of(a.dtype())) == 0;
}

// The operands' rows for `count` edges from all over the graph.
PerArgument spread_sample(const Graph& graph, const PerArgument& operands, std::int64_t count) {
  const Tensor on_cpu = graph.structure().offsets().to(Device{});
  const std::span offsets(on_cpu.data<std::int64_t>(), on_cpu.numel());
  std::vector<std::int64_t> positions(count);
  std::vector<std::int64_t> dst(count);
  for (std::int64_t i = 0; i < count; ++i) {
    positions[i] = i * graph.num_edges() / count;
    dst[i] = std::ranges::upper_bound(offsets, positions[i]) - offsets.begin() - 1;
  }
  const Tensor at = Tensor::of(positions).to(graph.device());
  const auto rows_for = [&](Argument argument) {
    if (argument == kOfDst) return Tensor::of(dst).to(graph.device());
    const Tensor& numbers = argument == kOfSrc ? graph.structure().src() : graph.edge_order();
    return numbers.defined() ? gather(numbers, at) : at;
  };
  PerArgument sample;
  for (const Argument i : {kOfSrc, kOfDst, kOfEdge}) {
    if (operands[i].defined()) sample[i] = gather(operands[i].detach(), rows_for(i));
  }
  return sample;
}

}  // namespace

bool agree(const Tensor& a, const Tensor& b, double tolerance) {
  if (a.spec() != b.spec()) return false;
  if (have_same_bits(a, b)) return true;
  const std::vector<double> first = a.to_vector<double>();
  const std::vector<double> second = b.to_vector<double>();
  std::vector<double> largest(a.cols());
  for (std::size_t i = 0; i < first.size(); ++i) {
    double& of_column = largest[i % largest.size()];
    if (std::isfinite(first[i])) of_column = std::max(of_column, std::abs(first[i]));
  }
  for (std::size_t i = 0; i < first.size(); ++i) {
    const bool are_same = first[i] == second[i] || (std::isnan(first[i]) && std::isnan(second[i]));
    const bool are_close =
        std::abs(first[i] - second[i]) <= tolerance * largest[i % largest.size()];
    if (!are_same && !are_close) return false;
  }
  return true;
}

Fingerprints::Fingerprints(const Tensor& like) {
  if (like.cols() <= kCount) return;
  directions_ = random_normal({{like.cols(), kCount}, accumulator_of(like.dtype())}, RandomKey(0))
                    .to(like.device());
}

Tensor Fingerprints::operator()(const Tensor& rows) const {
  const Tensor matrix = widened(rows.detach()).view({rows.rows(), rows.cols()});
  return directions_.defined() ? matmul(matrix, directions_) : matrix.clone();
}

// Only rows that really occur are used, since the function may accept no others.
void require_edge_wise(const Graph& graph, const PerArgument& operands, RandomKey key,
                       const MessagesOf& messages_of) {
  if (graph.num_edges() == 0) return;
  constexpr std::int64_t kCount = 37;
  const std::vector<std::int64_t> watched{1, 10, 20, 34};
  std::vector<std::int64_t> varied(kCount);
  std::iota(varied.begin(), varied.end(), 0);
  const PerArgument sample = spread_sample(graph, operands, kCount);

  const Tensor watched_rows = Tensor::of(watched).to(graph.device());
  const auto watch = [&](const std::vector<std::int64_t>& edges, RandomKey draws) {
    const Tensor rows = Tensor::of(edges).to(graph.device());
    PerArgument arguments = sample;
    for (Tensor& x : arguments) x = x.defined() ? gather(x, rows) : x;
    return gather(messages_of(arguments, rows.numel(), draws), watched_rows);
  };
  const Tensor expected = watch(varied, key);
  const auto among_copies = [&](std::int64_t count) {
    std::vector<std::int64_t> copies(count, watched.front());
    for (const std::int64_t i : watched) copies[i] = i;
    return watch(copies, key);
  };
  const auto repeats_with = [&](RandomKey draws) { return agree(expected, watch(varied, draws)); };
  const auto flat = [](const Tensor& x) { return x.view({x.numel()}); };

  // Nothing can be learnt this way of a function with a source of randomness of its own.
  const bool ignores_others = agree(expected, among_copies(kCount)) || !repeats_with(key);
  // With more edges, other kernels may round in other ways, and random draws may rightly differ.
  const auto ignores_count = [&] {
    return agree(flat(expected), flat(among_copies(kCount + 11)), 0.05) ||
           !repeats_with(key.fork(0));
  };
  require(ignores_others && ignores_count(), "propagate",
          "the message of one edge depends on other edges, as with batch normalisation in "
          "training; that cannot be computed a block of edges at a time");
}

}  // namespace nearhop
