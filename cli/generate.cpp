#include <fmt/format.h>
#include <nearhop/datasets/generator.h>
#include <nearhop/engine/atomic_file.h>

#include <map>
#include <memory>
#include <optional>

#include "command.h"

namespace nearhop::cli {
namespace {

// The generated graphs of the benchmark suite.
std::map<std::string, GeneratorOptions> presets() {
  return {
      {"citation",
       {.num_nodes = 169'343, .num_edges = 2'200'000, .num_features = 128, .num_classes = 40}},
      {"social",
       {.num_nodes = 58'000, .num_edges = 21'000'000, .num_features = 602, .num_classes = 41}},
      {"products",
       {.num_nodes = 612'000, .num_edges = 30'000'000, .num_features = 100, .num_classes = 47}}};
}

struct GenerateFlags {
  std::string output;
  std::optional<std::string> preset;
  std::optional<std::int64_t> nodes;
  std::optional<std::int64_t> edges;
  std::optional<std::int64_t> features;
  std::optional<std::int64_t> classes;
  double homophily = GeneratorOptions().homophily;
  std::uint64_t seed = 0;
};

GeneratorOptions options_for(const GenerateFlags& flags) {
  const GeneratorOptions base = flags.preset ? presets().at(*flags.preset) : GeneratorOptions();
  const std::int64_t nodes = flags.nodes.value_or(base.num_nodes);
  // Another number of nodes keeps the degree, as far as a small graph has room for it.
  const std::int64_t edges =
      std::min(base.num_edges * nodes / base.num_nodes, nodes * (nodes - 1) / 4);
  return {.num_nodes = nodes,
          .num_edges = flags.edges.value_or(edges),
          .num_features = flags.features.value_or(base.num_features),
          .num_classes = flags.classes.value_or(std::min(base.num_classes, nodes)),
          .homophily = flags.homophily,
          .seed = flags.seed};
}

Report run(const GenerateFlags& flags) {
  require_writable(flags.output);
  const GeneratorOptions options = options_for(flags);
  const Dataset data = generate_dataset(options);
  write_dataset(data, flags.output);
  return {{{"path", flags.output},
           {"num_nodes", data.num_nodes()},
           {"num_edges", data.graph.num_edges()},
           {"num_features", options.num_features},
           {"num_classes", data.num_classes}},
          fmt::format("wrote {}: {} nodes, {} edges, {} features, {} classes\n", flags.output,
                      with_commas(data.num_nodes()), with_commas(data.graph.num_edges()),
                      with_commas(options.num_features), with_commas(data.num_classes))};
}

}  // namespace

Command add_generate(CLI::App& parent) {
  const auto flags = std::make_shared<GenerateFlags>();
  const GeneratorOptions usual;
  CLI::App& app =
      *parent.add_subcommand("generate", "Write a power-law graph with learnable labels");
  app.footer("Example:\n  nearhop generate -o graph.npz --nodes 100000 --edges 2000000");
  app.add_option("-o,--output", flags->output, "The .npz file to write")->required();
  app.add_option("--preset", flags->preset, "Start from the sizes of a benchmark graph")
      ->check(CLI::IsMember(presets()));
  app.add_option("--nodes", flags->nodes, "Number of nodes")
      ->transform(whole_number(1, kMaxNodes))
      ->default_str(std::to_string(usual.num_nodes));
  app.add_option("--edges", flags->edges,
                 fmt::format("Number of edges, counting both directions; {} a node if left out",
                             usual.num_edges / usual.num_nodes))
      ->transform(whole_number(0));
  app.add_option("--features", flags->features, "Features a node; 0 for none")
      ->transform(whole_number(0, kMaxNodes))
      ->default_str(std::to_string(usual.num_features));
  app.add_option("--classes", flags->classes, "Number of classes, each a community")
      ->transform(whole_number(1, kMaxNodes))
      ->default_str(std::to_string(usual.num_classes));
  app.add_option("--homophily", flags->homophily, "Share of edges inside a community")
      ->transform(real_number(0, 1))
      ->capture_default_str();
  add_seed(app, flags->seed);
  return {&app, [flags] { return run(*flags); }};
}

}  // namespace nearhop::cli
