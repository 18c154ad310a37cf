#include "table_flags.h"

#include <nearhop/datasets/data_kind.h>

#include "files.h"
#include "input_flags.h"

namespace nearhop::cli {

void add_data(CLI::App& app, const std::string& help, std::string& data, NodeTables& tables,
              std::optional<TargetKind>* kind) {
  const auto set_paths = [&](const std::vector<std::string>& paths) {
    data = paths.front();
    tables.more_edges.assign(paths.begin() + 1, paths.end());
  };
  app.add_option_function<std::vector<std::string>>("DATA", set_paths, help)->required();
  add_input_flags(app, tables.edges);

  const std::string group = app.option_defaults()->get_group();
  app.option_defaults()->group("Tables of nodes");
  const auto add_path = [&](const char* flag, std::filesystem::path& path, const char* text) {
    return app
        .add_option_function<std::string>(
            flag, [&](const std::string& name) { path = name; }, text)
        ->check(file_name());
  };
  CLI::Option* const features =
      add_path("--features", tables.features, "Rows of an id and numbers");
  app.add_option("--id-column", tables.id_column,
                 "Column of the ids: a name, or a position from 1");
  app.add_option("--feature-columns", tables.feature_columns, "Only these, separated by commas")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->needs(features);
  if (kind != nullptr) {
    CLI::Option* const labels = add_path("--labels", tables.labels, "Rows of an id and a label");
    app.add_option("--label-column", tables.label_column, "Column of the labels")->needs(labels);
    const auto set_targets = [&tables, kind](const std::vector<std::string>& values) {
      for (const std::string& value : values) {
        if (value == "classes" || value == "multilabel" || value == "regression") {
          *kind = parse_target_kind(value);
        } else {
          tables.edges.target = value;
        }
      }
    };
    app.remove_option(app.get_option("--target"));
    app.add_option_function<std::vector<std::string>>(
           "--target", set_targets,
           "What the labels are (classes, multilabel or regression), or else the column of the "
           "edges' targets; repeat it for both")
        ->allow_extra_args(false);
  }
  app.option_defaults()->group(group);
}

void add_partition_flag(CLI::App& app, std::string& path) {
  app.add_option("--partition", path,
                 "For several ranks: a file of their parts, made if it is missing")
      ->check(file_name());
}

void require_apart_from_data(const std::vector<std::filesystem::path>& outputs,
                             const std::string& data, const NodeTables& tables) {
  InputPaths inputs = tables.more_edges;
  inputs.insert(inputs.end(), {tables.features, tables.labels});
  // Other folders are read by the names of their files, and so may hold a model too.
  if (data_kind(data) == DataKind::kNodes && input_format({data}) == InputFormat::kTable)
    inputs.emplace_back(data);
  require_apart_from_input(outputs, inputs, tables.edges);
  for (const std::filesystem::path& output : outputs) require_apart(output, {data});
  require_apart(tables.edges.rejects, {data});
}

void print_assumptions(const Dataset* data) {
  if (data != nullptr && data->source != nullptr) print_assumptions(data->source->summary);
}

}  // namespace nearhop::cli
