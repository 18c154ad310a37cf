#include <nearhop/engine/parallel.h>
#include <nearhop/graph/sampling/ranks.h>
#include <nearhop/graph/walks/walker.h>
#include <nearhop/graph/weights.h>
#include <nearhop/jobs/embed/node2vec.h>
#include <nearhop/jobs/embed/skipgram.h>
#include <nearhop/ops/skipgram/kernels.h>

#include <cmath>

namespace nearhop {
namespace {

constexpr const char* kWalksDone = "walks_done";

SkipGramOptions options_of(const MethodSettings& settings) {
  return {settings.dim, settings.whole("walk_length"), settings.whole("window"),
          settings.whole("negatives")};
}

// The walks that are held at once: whole batches, of about a million steps in all.
std::int64_t chunk_size(std::int64_t num_nodes, const SkipGramOptions& options) {
  const std::int64_t batch = SkipGram::batch_size(num_nodes, options);
  return batch * ceil_div(1 << 20, batch * options.length);
}

MethodNeeds node2vec_needs(const GraphSize& size, const MethodSettings& settings) {
  const SkipGramOptions options = options_of(settings);
  MethodNeeds total = SkipGram::needs(size.num_nodes, options);
  // Alias tables, and the sort that transposes.
  const std::int64_t per_edge = (size.weighted ? 12 : 0) + (size.directed ? 32 : 0);
  total.memory_bytes += size.num_edges * per_edge + size.num_nodes * (size.directed ? 32 : 8) +
                        chunk_size(size.num_nodes, options) * (options.length * 4 + 8);
  return total;
}

// word2vec draws negatives by their frequency to the power 3/4. A walk comes to a node in
// proportion to the weight of the edges into it: exactly so in the end, if they are undirected.
std::vector<double> noise_weights(const Graph& graph) {
  const CsrView csr(graph.structure());
  const WeightReader weight(graph);
  std::vector<double> noise(csr.num_dst);
  parallel_each(csr.num_dst, csr.typical_degree(), [&](std::int64_t node) {
    double total = 0;
    for (std::int64_t e = csr.offsets[node]; e < csr.offsets[node + 1]; ++e) total += weight[e];
    noise[node] = std::pow(total, 0.75);
  });
  return noise;
}

Tensor learn_from_walks(EmbedTask& task, double p, double q) {
  const MethodSettings& settings = task.settings();
  const SkipGramOptions options = options_of(settings);
  const Graph& graph = task.graph();
  const std::int64_t num_nodes = graph.num_dst();
  const Walker walker(settings.method, task.size().directed ? graph.transposed() : graph,
                      {.weighted = graph.is_weighted(), .p = p, .q = q});
  const RandomKey key(settings.seed);
  std::vector<std::uint64_t> node_seeds(num_nodes);
  const Ids& ids = task.ids();
  parallel_each(num_nodes, 16,
                [&](std::int64_t node) { node_seeds[node] = key.bits(ids.hash(node)); });

  std::int64_t done = 0;
  SkipGram model = [&] {
    const MethodState saved = task.take_saved_state();
    if (!saved.empty()) done = *saved.at(kWalksDone).data<std::int64_t>();
    return SkipGram(options, node_seeds, noise_weights(graph), saved);
  }();

  const std::int64_t total = num_nodes * settings.whole("walks_per_node");
  const std::int64_t batch = SkipGram::batch_size(num_nodes, options);
  const std::int64_t length = options.length;
  std::vector<std::uint64_t> seeds;
  std::vector<NodeId> walks;
  while (done < total) {
    const std::int64_t count = std::min(chunk_size(num_nodes, options), total - done);
    seeds.resize(count);
    walks.resize(count * length);
    // Each round starts one walk from each node, in an order of its own.
    parallel_each(count, 64, [&](std::int64_t i) {
      const std::int64_t round = (done + i) / num_nodes;
      const std::int64_t start = Shuffle(num_nodes, key.fork(round))[(done + i) % num_nodes];
      walks[i * length] = static_cast<NodeId>(start);
      seeds[i] = RandomKey(~node_seeds[start]).bits(round);
    });
    walker(seeds, walks);
    for (std::int64_t first = 0; first < count; first += batch) {
      const std::int64_t size = std::min(batch, count - first);
      model.learn(std::span(walks).subspan(first * length, size * length),
                  std::span(seeds).subspan(first, size),
                  static_cast<double>(done + first) / static_cast<double>(total));
    }
    done += count;
    task.progress(done, total);
    task.checkpoint([&] {
      MethodState state = model.state();
      state[kWalksDone] = Tensor::of(std::vector{done});
      return state;
    });
  }
  return model.take_vectors();
}

}  // namespace

EmbedMethod deepwalk_method() {
  constexpr auto kWhole = MethodParameter::Kind::kWhole;
  return {.name = "deepwalk",
          .parameters = {{"walks_per_node", "Walks from each node", kWhole, 10, 1, 100'000},
                         {"walk_length", "Nodes in each walk", kWhole, 80, 2, 10'000},
                         {"window", "The most steps between a node and its context", kWhole, 10, 1,
                          cpu::kMaxWindow},
                         {"negatives", "Negative samples for each pair", kWhole, 1, 1,
                          cpu::kMaxNegatives}},
          .needs = node2vec_needs,
          .run = [](EmbedTask& task) { return learn_from_walks(task, 1, 1); }};
}

EmbedMethod node2vec_method() {
  constexpr auto kReal = MethodParameter::Kind::kReal;
  EmbedMethod method = deepwalk_method();
  method.name = "node2vec";
  method.parameters.push_back({"p", "Above 1, walks turn back less often", kReal, 1, 1e-9, 1e9});
  method.parameters.push_back({"q", "Above 1, walks stay closer to home", kReal, 1, 1e-9, 1e9});
  method.run = [](EmbedTask& task) {
    return learn_from_walks(task, task.settings().numbers.at("p"), task.settings().numbers.at("q"));
  };
  return method;
}

}  // namespace nearhop
