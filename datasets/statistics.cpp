#include <nearhop/datasets/statistics.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/graph/pairs/pair.h>

namespace nearhop {
namespace {

struct RowFigures {
  std::int64_t max_degree = 0;
  std::int64_t isolated = 0;
  std::int64_t labelled = 0;
  std::int64_t alike = 0;
  /// Tells symmetry without the memory of a transpose.
  RowTally edges{};

  RowFigures operator+(const RowFigures& other) const {
    return {std::max(max_degree, other.max_degree), isolated + other.isolated,
            labelled + other.labelled, alike + other.alike, edges + other.edges};
  }
};

RowFigures figures_of(const CsrView csr, const std::int64_t* label, std::int64_t begin,
                      std::int64_t end) {
  constexpr PairKeys kKeys;
  RowFigures figures;
  for (std::int64_t dst = begin; dst < end; ++dst) {
    figures.max_degree = std::max(figures.max_degree, csr.degree(dst));
    figures.isolated += csr.degree(dst) == 0 ? 1 : 0;
    for (const NodeId src : csr.row(dst)) {
      const PlainPair pair(kKeys.key(src, dst), 1);
      figures.edges = figures.edges + RowTally::of<PlainPair>({&pair, 1}, kKeys);
      if (label == nullptr || src == dst || label[src] < 0 || label[dst] < 0) continue;
      ++figures.labelled;
      figures.alike += label[src] == label[dst] ? 1 : 0;
    }
  }
  return figures;
}

}  // namespace

GraphStatistics graph_statistics(const Dataset& data) {
  const Graph graph = data.graph.to(Device{});
  const CsrView csr(graph.structure());
  const Tensor labels = data.y.defined() && data.target == TargetKind::kClasses
                            ? data.y.to(Device{}).contiguous()
                            : Tensor();
  const auto* const label = labels.data<std::int64_t>();
  const RowFigures all =
      parallel_reduce(csr.num_dst, grain_for(csr.typical_degree()), RowFigures(),
                      [&](auto begin, auto end) { return figures_of(csr, label, begin, end); });
  GraphStatistics statistics{all.max_degree, all.isolated, all.edges.loops,
                             graph.is_square() && all.edges.balance == 0};
  if (all.labelled > 0)
    statistics.homophily = static_cast<double>(all.alike) / static_cast<double>(all.labelled);
  return statistics;
}

FeatureStatistics feature_statistics(const Features& x) {
  const Tensor values = x.values().to(Device{}).contiguous();
  std::int64_t nonzero = 0;
  std::int64_t negative = 0;
  dispatch_float(values.dtype(), [&]<class T>() {
    for (const T value : std::span(values.data<T>(), values.numel())) {
      nonzero += value != 0 ? 1 : 0;
      negative += value < 0 ? 1 : 0;
    }
  });
  const auto entries = static_cast<double>(std::max<std::int64_t>(x.rows() * x.cols(), 1));
  return {static_cast<double>(nonzero) / entries, negative == 0};
}

}  // namespace nearhop
