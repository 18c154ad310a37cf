// The families "sampling" and "walks", on the inputs of sweep/symmetric.py.
#include "feature.h"

namespace sweep {
namespace {

nh::Tensor spread_nodes(const Case& c, std::int64_t count) {
  std::vector<std::int32_t> nodes(count);
  for (std::int64_t i = 0; i < count; ++i) {
    nodes[i] = static_cast<std::int32_t>(i * 7919 % c.num_nodes());
  }
  return nh::Tensor::of(nodes);
}

nh::Tensor weights_by_parity(const Case& c) {
  const std::span dst(c.dst.data<std::int64_t>(), c.num_edges());
  nh::Tensor weights = nh::Tensor::empty({{c.num_edges()}});
  std::ranges::transform(dst, weights.mutable_data<float>(),
                         [](std::int64_t node) { return node % 2 == 1 ? 4.0F : 1.0F; });
  return weights;
}

// A call returns how many more edges than it should it drew into the seeds.
Feature sampling_neighbors(const std::vector<int>& fanouts, bool weighted) {
  return [=](const Case& c) -> Method {
    constexpr std::int64_t kBatches = 16;
    const std::int64_t size = std::min<std::int64_t>(256, c.num_nodes() / 4);
    const nh::Tensor seeds = spread_nodes(c, kBatches * size);
    const std::span first(c.src.data<std::int64_t>(), c.num_edges());
    std::vector<std::int64_t> offsets(c.num_nodes() + 1);
    for (std::int64_t node = 0; node <= c.num_nodes(); ++node) {
      offsets[node] = std::ranges::lower_bound(first, node) - first.begin();
    }
    std::vector<std::int64_t> expected(kBatches);
    for (std::int64_t i = 0; i < seeds.rows(); ++i) {
      const std::int32_t node = seeds.data<std::int32_t>()[i];
      const std::int64_t degree = offsets[node + 1] - offsets[node];
      expected[i / size] += fanouts[0] < 0 ? degree : std::min<std::int64_t>(degree, fanouts[0]);
    }
    return [=, begins = nh::Tensor::of(offsets), src = c.dst.to(nh::DType::kInt32),
            weight = weighted ? weights_by_parity(c) : nh::Tensor()]() -> Call {
      const auto graph = nh::Graph::from_csr(begins, src, c.num_nodes(), weight);
      return [=, turn = std::int64_t{0}]() mutable {
        const std::int64_t batch = turn++ % kBatches;
        const nh::Sample sample = nh::sample_neighbors(graph, seeds.narrow(0, batch * size, size),
                                                       fanouts, batch, {.weighted = weighted});
        const std::int64_t surplus = sample.blocks.back().num_edges() - expected[batch];
        return Tensors{nh::Tensor::of<std::int64_t>({surplus})};
      };
    };
  };
}

std::int64_t num_negatives(const Case& c) {
  return std::min<std::int64_t>(c.num_edges() / 2, 100'000);
}

Method drawing_negatives(const Case& c) {
  return [c]() -> Call {
    return [count = num_negatives(c), sampler = nh::NegativeSampler(c.make_graph())] {
      const auto [src, dst] = sampler.distinct_pairs(count, nh::RandomKey(0));
      return Tensors{src, dst};
    };
  };
}

std::vector<double> negatives_digest(const Case& c, const Tensors& ends) {
  const std::span sources(c.src.data<std::int64_t>(), c.num_edges());
  double wrong = 0;
  for (std::int64_t i = 0; i < ends[0].rows(); ++i) {
    const std::int32_t src = ends[0].data<std::int32_t>()[i];
    const std::int32_t dst = ends[1].data<std::int32_t>()[i];
    const auto own = std::ranges::equal_range(sources, src);
    const std::span row(c.dst.data<std::int64_t>() + (own.begin() - sources.begin()), own.size());
    wrong += src == dst || std::ranges::binary_search(row, dst) ? 1 : 0;
  }
  return {wrong, static_cast<double>(ends[0].rows()) / static_cast<double>(50 * num_negatives(c))};
}

Feature walking(const nh::WalkOptions& options) {
  return [options](const Case& c) -> Method {
    return [c, options, starts = spread_nodes(c, c.graph == "large" ? 5000 : 500),
            weight = options.weighted ? weights_by_parity(c) : nh::Tensor()]() -> Call {
      return [options, starts, graph = nh::Graph::from_edges(c.src, c.dst, c.num_nodes(), weight)] {
        return Tensors{nh::random_walks(graph, starts, 40, 0, options)};
      };
    };
  };
}

std::vector<double> walks_digest(const Case& /*c*/, const Tensors& results) {
  const nh::Tensor& walks = results[0];
  const double unit = 1 / static_cast<double>(20 * walks.rows() * (walks.cols() - 2));
  const auto* const nodes = walks.data<std::int32_t>();
  std::vector<double> shares(3);
  for (std::int64_t i = 0; i < walks.numel(); ++i) {
    if (i % walks.cols() < 2) continue;
    shares[0] += nodes[i] >= 0 ? unit : 0;
    shares[1] += nodes[i] == nodes[i - 2] ? unit : 0;
    shares[2] += nodes[i] % 2 != 0 ? unit : 0;
  }
  return shares;
}

Features sampling_features() {
  return {
      {"sample_neighbors", sampling_neighbors({10, 10}, false)},
      {"sample_neighbors weighted", sampling_neighbors({10, 10}, true)},
      {"sample_neighbors all", sampling_neighbors({nh::kAllNeighbors}, false)},
      {"negative pairs", drawing_negatives},
      {"random_walks", walking({})},
      {"random_walks weighted", walking({.weighted = true})},
      {"random_walks biased", walking({.p = 0.5, .q = 2})},
  };
}

const Enrol kSampling(sampling_features);

Digests sampling_digests() {
  return {
      {"negative pairs", negatives_digest},
      {"random_walks", walks_digest},
      {"random_walks weighted", walks_digest},
      {"random_walks biased", walks_digest},
  };
}

const Enrol kSamplingDigests(sampling_digests);

}  // namespace
}  // namespace sweep
