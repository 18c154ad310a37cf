#include <fmt/format.h>
#include <nearhop/engine/atomic_file.h>
#include <nearhop/engine/check.h>
#include <nearhop/jobs/read_part.h>
#include <nearhop/models/model_file.h>

#include <iostream>
#include <memory>

#include "pages/train_page.h"
#include "progress.h"
#include "table_flags.h"
#include "train_report.h"

namespace nearhop::cli {
namespace {

struct TrainFlags {
  std::string data;
  /// Those that are left out take their values from default_recipe().
  Settings given;
  DataOptions reading;
  std::string device = "cpu";
  std::string output;
  std::string page;
  std::string partition;
  std::string checkpoint;
  double checkpoint_every = Checkpointing().every_seconds;
  std::optional<std::string> executor;
  bool explain = false;
  bool profile = false;
};

template <class Names>
CLI::IsMember one_of(const Names& names) {
  return CLI::IsMember(std::vector<std::string>(names.begin(), names.end()));
}

template <class T>
CLI::Option* add_valued(CLI::App& app, const Setting& setting, Settings& given) {
  return app.add_option_function<T>(
      flag_for(setting.name),
      [&setting, &given](const T& value) { given.emplace_back(setting.name, value); },
      std::string(setting.help));
}

CLI::Option* add_setting(CLI::App& app, const Setting& setting, Settings& given) {
  const auto& [low, high, choices] = setting.range;
  const SettingValue example = setting.get({});
  if (std::holds_alternative<bool>(example)) {
    return app.add_flag_callback(
        flag_for(setting.name), [&setting, &given] { given.emplace_back(setting.name, true); },
        std::string(setting.help));
  }
  if (std::holds_alternative<double>(example))
    return add_valued<double>(app, setting, given)->transform(real_number(low, high));
  if (std::holds_alternative<std::int64_t>(example)) {
    const std::int64_t most = high < 0x1p63 ? static_cast<std::int64_t>(high) : kNoLimit;
    return add_valued<std::int64_t>(app, setting, given)
        ->transform(whole_number(static_cast<std::int64_t>(low), most));
  }
  CLI::Option* const option = add_valued<std::string>(app, setting, given);
  return choices.empty() ? option : option->check(one_of(choices));
}

Settings with_reading(Settings settings, const DataOptions& reading) {
  if (reading.target) settings.emplace_back("target", to_string(*reading.target));
  if (!reading.attributes) settings.emplace_back("no_attributes", true);
  if (reading.folds > 0) settings.emplace_back("folds", reading.folds);
  if (reading.no_test) settings.emplace_back("no_test", true);
  settings.emplace_back("split", reading.split);
  return settings;
}

RunOptions run_options(const TrainFlags& flags, const Recipe& recipe) {
  const auto executor =
      parse_enum<Executor>("--executor", kExecutorNames, flags.executor.value_or("plan"));
  const bool asks_for_plan =
      flags.explain || flags.profile || (flags.executor && executor != Executor::kEager);
  require(!asks_for_plan || recipe.batch_size == 0, "train",
          "mini-batches run eagerly; for a plan, to explain or to profile, give --batch-size 0");
  require(!asks_for_plan || executor != Executor::kEager, "train",
          "--explain and --profile describe a plan, and --executor is eager");
  return {.executor = executor,
          .profile = flags.profile,
          .checkpoint = {flags.checkpoint, flags.checkpoint_every}};
}

TrainedModel train_with_progress(const Recipe& recipe, Data data, RunOptions options) {
  Progress progress("epoch", recipe.epochs);
  std::optional<double> val;
  options.on_epoch = [&](const EpochReport& epoch) {
    if (epoch.val_score) val = epoch.val_score;
    progress.update(epoch.epoch, fmt::format("loss {:.4f}  val {}", epoch.loss,
                                             format_score(parse_metric(recipe.metric), val)));
  };
  return train(recipe, std::move(data), std::move(options));
}

Report train_on(Data data, const TrainFlags& flags, const DataOptions& reading) {
  Recipe recipe = choose_recipe(data, flags.given);
  recipe.device = world().device(flags.device);
  recipe.ranks = &world();
  require(recipe.task != "links" || (reading.split == 0 && reading.folds == 0), "train",
          "--split and --folds divide labels; links are divided by --seed");
  const RunOptions options = run_options(flags, recipe);
  const Settings settings = with_reading(settings_of(recipe, data), reading);
  std::cerr << fmt::format("data: {}\nsettings:{}\n", describe(data, recipe.task),
                           as_flags(settings));

  // Without a page, training may free the features once it has scaled them.
  const Data as_read = flags.page.empty() ? Data() : data;
  const TrainedModel trained = train_with_progress(recipe, std::move(data), options);
  Report report = report_of(trained, settings);
  if (flags.explain) std::cerr << trained.result.explanation;
  if (flags.profile)
    std::cerr << (trained.result.is_planned ? trained.result.profile : trained.result.explanation);
  if (!flags.output.empty() && world().is_first()) {
    remove_unfinished_writes(flags.output);
    save_model(*trained.model, flags.output);
    report.json["path"] = flags.output;
    report.text += fmt::format("wrote {}\n", flags.output);
  }
  if (!flags.page.empty()) {
    write_train_page(flags.page, flags.data, as_read, trained, settings);
    report.text += fmt::format("wrote {}\n", flags.page);
  }
  return report;
}

// A full batch of nodes is divided by parts of the graph. Any other is divided by examples, and
// each rank needs all of the data.
Data read_for_training(const TrainFlags& flags, const DataOptions& reading) {
  const auto given = [&](std::string_view name) {
    const auto found = std::ranges::find(flags.given, name, &Settings::value_type::first);
    return found != flags.given.end() ? to_string(found->second) : "";
  };
  const bool is_full_batch = given("batch_size").empty() || given("batch_size") == "0";
  if (is_full_batch && given("task") != "links" && given("model") != "lightgcn")
    return read_part(world(), flags.data, reading, flags.partition);
  require(flags.partition.empty() || world().size() == 1, "--partition",
          "it is for a full batch of nodes; for mini-batches and links, each rank holds the whole "
          "graph");
  return read_whole_data(world(), flags.data, reading);
}

void check_files(const TrainFlags& flags) {
  for (const std::string& path : {flags.output, flags.checkpoint, flags.page}) {
    if (!path.empty()) require_writable(path);
  }
  require_apart_from_data({flags.checkpoint, flags.output, flags.page, flags.partition}, flags.data,
                          flags.reading.tables);
}

Report run(const TrainFlags& flags) {
  require_available(world().device(flags.device));
  if (world().is_first()) check_files(flags);
  DataOptions reading = flags.reading;
  for (const auto& [name, value] : flags.given) {
    if (name == "seed") reading.seed = std::get<std::int64_t>(value);
  }
  Data data = read_for_training(flags, reading);
  print_assumptions(std::get_if<Dataset>(&data));
  try {
    return train_on(std::move(data), flags, reading);
  } catch (const InvalidArgument& error) {
    // Each flag has been checked, so the fault is the file's, or lies between the two.
    fail<FileError>(flags.data, "{}", error.what());
  }
}

void add_reading(CLI::App& app, DataOptions& reading) {
  app.option_defaults()->group("Data");
  app.add_flag_callback(
      "--no-attributes", [&] { reading.attributes = false; }, "Leave out TU's node attributes");
  app.add_option("--split", reading.split, "Which of the file's splits, or of the folds, to use")
      ->transform(whole_number(0))
      ->capture_default_str();
  CLI::Option* const folds =
      app.add_option("--folds", reading.folds, "Deal the labels into this many folds")
          ->transform(whole_number(2, 10'000));
  app.add_flag("--no-test", reading.no_test, "Validate on that fold, and train on all others")
      ->needs(folds);
  app.option_defaults()->group("Options");
}

}  // namespace

Command add_train(CLI::App& parent) {
  const auto flags = std::make_shared<TrainFlags>();
  CLI::App& app = *parent.add_subcommand("train", "Train a model of nodes, links or graphs");
  app.footer(
      "Settings that you leave out are chosen from the data, and printed.\n"
      "Example:\n  nearhop train graph.npz --model sage --layers 3 -o model.safetensors\n"
      "  nearhop train edges.csv --features nodes.csv --labels labels.csv");
  add_data(app, "Edge files, an .npz file, or a TU, OGB or triples folder", flags->data,
           flags->reading.tables, &flags->reading.target);
  app.add_option("-o,--output", flags->output, "The model file to write")->check(file_name());
  app.add_option("--report", flags->page, "An HTML page of curves and scores to write")
      ->check(file_name());
  CLI::Option* const checkpoint =
      app.add_option("--checkpoint", flags->checkpoint, "Save progress here, and resume from here")
          ->check(file_name());
  app.add_option("--checkpoint-every", flags->checkpoint_every, "Seconds; 0: after every epoch")
      ->transform(real_number(0))
      ->capture_default_str()
      ->needs(checkpoint);
  add_device(app, flags->device);
  add_partition_flag(app, flags->partition);
  app.add_option("--executor", flags->executor, "How full-batch steps run")
      ->check(one_of(kExecutorNames));
  app.add_flag("--explain", flags->explain, "Print the plan of a step, and its memory");
  app.add_flag("--profile", flags->profile, "Print the time of each op of a step");
  for (const Setting& setting : all_settings())
    add_setting(app, setting, flags->given)->group(std::string(setting.group));
  add_reading(app, flags->reading);
  return {&app, [flags] { return run(*flags); }, /*runs_on_ranks=*/true};
}

}  // namespace nearhop::cli
