#include <fmt/format.h>
#include <nearhop/datasets/embedding_file.h>
#include <nearhop/engine/check.h>
#include <nearhop/jobs/fingerprint.h>
#include <nearhop/jobs/pooled.h>
#include <nearhop/jobs/predict.h>
#include <nearhop/jobs/ranks/shards.h>
#include <nearhop/jobs/read_part.h>
#include <nearhop/models/model_file.h>
#include <nearhop/models/precision.h>

#include <iostream>
#include <memory>

#include "command.h"
#include "files.h"
#include "table_flags.h"

namespace nearhop::cli {
namespace {

struct PredictFlags {
  std::string model;
  std::string data;
  NodeTables tables;
  std::string output;
  std::string pairs;
  std::string partition;
  std::string device = "cpu";
  std::optional<std::int64_t> memory_limit;
  std::string spill_folder;
  std::string precision = "fp32";
  bool int8_features = false;
};

void check_files(const PredictFlags& flags) {
  require_table_path(flags.output);
  std::vector<std::filesystem::path> outputs{flags.output, manifest_path(flags.output),
                                             flags.partition};
  require_apart_from_data(outputs, flags.data, flags.tables);
  outputs.push_back(flags.tables.edges.rejects);
  for (const std::filesystem::path& output : outputs)
    require_apart(output, {flags.model, flags.pairs});
}

// Pairs may join any two nodes, and an embedding of each is in the model anyway.
Data read_for_prediction(const PredictFlags& flags, const Model& model) {
  const DataOptions options = data_options_for(model, flags.tables);
  if (flags.pairs.empty() && model.architecture().value_or(Architecture()).options.num_nodes == 0)
    return read_part(world(), flags.data, options, flags.partition);
  require(flags.partition.empty() || world().size() == 1, "--partition",
          "for pairs, and for a model without features, each rank holds the whole graph");
  return read_whole_data(world(), flags.data, options);
}

// Returns the file that leads to the rows: the output itself, or the manifest of its shards.
std::string write_prediction(const Table& table, const std::string& output) {
  if (world().size() > 1) {
    const auto write = [&](const std::filesystem::path& shard) { write_table(table, shard); };
    return write_shards(world(), output, table.front().values.rows(), write).string();
  }
  write_unsharded(output, [&] { write_table(table, output); });
  return output;
}

Report run(const PredictFlags& flags) {
  const Ranks& ranks = world();
  if (ranks.is_first()) check_files(flags);
  if (ranks.size() > 1) require_shards_writable(ranks, flags.output);
  const Device device = ranks.device(flags.device);
  require_available(device);
  const std::unique_ptr<Model> model = load_model(flags.model, device);
  if (ranks.size() > 1) require_same_contents(ranks, flags.model, fingerprint(*model));
  Data data = read_for_prediction(flags, *model);
  print_assumptions(std::get_if<Dataset>(&data));
  PredictOptions options{.pairs = flags.pairs,
                         .ranks = &ranks,
                         .precision = parse_precision(flags.precision),
                         .int8_features = flags.int8_features};
  const auto* const nodes = std::get_if<Dataset>(&data);
  const bool holds_int8 = flags.int8_features && nodes != nullptr &&
                          is_smaller_in_int8(ranks, nodes->x, model->scaler());
  if (flags.memory_limit) options.budget = {*flags.memory_limit, flags.spill_folder};
  Table table;
  try {
    table = predict(*model, std::move(data), options);
  } catch (const InvalidArgument& error) {
    fail<FileError>(flags.model, "cannot be used on {}: {}", flags.data, error.what());
  }
  if (flags.int8_features && !holds_int8)
    std::cerr << "note: the features stayed sparse, which is smaller than int8\n";
  const std::string path = write_prediction(table, flags.output);

  std::vector<std::string> names(table.size());
  std::ranges::transform(table, names.begin(), &Field::name);
  const std::int64_t rows = ranks.all_reduce(table.front().values.rows());
  return {
      {{"path", path},
       {"num_rows", rows},
       {"fields", names},
       {"precision", flags.precision},
       {"int8_features", holds_int8}},
      fmt::format("wrote {}: {} rows of {}\n", path, with_commas(rows), fmt::join(names, ", "))};
}

}  // namespace

Command add_predict(CLI::App& parent) {
  const auto flags = std::make_shared<PredictFlags>();
  CLI::App& app = *parent.add_subcommand("predict", "Apply a trained model to data");
  app.footer("Example:\n  nearhop predict model.safetensors graph.npz -o classes.csv");
  app.add_option("MODEL", flags->model, "A file from 'nearhop train -o'")->required();
  add_data(app, "Data of the kind that it was trained on", flags->data, flags->tables, nullptr);
  app.add_option("-o,--output", flags->output, "The .npz or .csv file to write")
      ->required()
      ->check(file_name());
  app.add_option("--pairs", flags->pairs, "A text file of links for a link model to score")
      ->check(file_name());
  CLI::Option* const limit =
      app.add_option("--memory-limit", flags->memory_limit,
                     "For intermediate results, such as 4G; the rest goes to disk")
          ->transform(byte_count())
          ->type_name("SIZE");
  app.add_option("--spill-folder", flags->spill_folder, "Where on disk")
      ->check(CLI::ExistingDirectory)
      ->needs(limit);
  app.add_option("--precision", flags->precision, "Of the activations")
      ->check(
          CLI::IsMember(std::vector<std::string>(kPrecisionNames.begin(), kPrecisionNames.end())))
      ->capture_default_str();
  app.add_flag("--int8-features", flags->int8_features, "Hold the node features in 8 bits");
  add_device(app, flags->device);
  add_partition_flag(app, flags->partition);
  return {&app, [flags] { return run(*flags); }, /*runs_on_ranks=*/true};
}

}  // namespace nearhop::cli
