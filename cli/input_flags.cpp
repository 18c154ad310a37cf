#include "input_flags.h"

#include <nearhop/engine/check.h>

#include <iostream>

#include "files.h"

namespace nearhop::cli {
namespace {

void add_choice(CLI::App& app, std::optional<bool>& choice, const std::string& yes,
                const std::string& yes_help, const std::string& no, const std::string& no_help) {
  CLI::Option* const first = app.add_flag_callback(yes, [&] { choice = true; }, yes_help);
  app.add_flag_callback(no, [&] { choice = false; }, no_help)->excludes(first);
}

std::string to_character(std::string& name) {
  if (name == "tab" || name == "\\t") name = "\t";
  if (name == "space") name = " ";
  if (name == "comma") name = ",";
  if (name == "semicolon") name = ";";
  return name.size() == 1 ? ""
                          : fmt::format("expected a character, tab or space; found '{}'", name);
}

}  // namespace

void add_input_flags(CLI::App& app, InputOptions& options) {
  const std::string group = app.option_defaults()->get_group();
  app.option_defaults()->group("Edge files");
  app.add_option("--source", options.source, "Column of the sources: a name, or a position from 1");
  app.add_option("--target", options.target, "Column of the targets");
  app.add_option("--weight", options.weight, "Column of the weights, or none");
  add_choice(app, options.header, "--header", "The first row names the columns", "--no-header",
             "The first row is data");
  app.add_option_function<std::string>(
         "--delimiter", [&](const std::string& text) { options.delimiter = text[0]; },
         "What separates fields: a character, tab or space")
      ->transform(CLI::Validator(to_character, ""));
  add_choice(app, options.comments, "--comments", "Lines that begin with # or % are comments",
             "--no-comments", "Ids may begin with # or %");
  app.add_option("--max-bad-rows", options.max_bad_rows, "Pass over this many malformed rows")
      ->transform(whole_number(0))
      ->capture_default_str();
  app.add_option_function<std::string>(
         "--rejects", [&](const std::string& path) { options.rejects = path; },
         "List them in this CSV file")
      ->check(file_name());
  add_choice(app, options.directed, "--directed", "A row is an edge from source to target",
             "--undirected", "A row joins its nodes in both directions");
  app.add_flag("--bipartite", options.bipartite, "Keep source 7 apart from target 7");
  app.option_defaults()->group(group);
}

void require_apart_from_input(const std::vector<std::filesystem::path>& outputs,
                              const InputPaths& inputs, const InputOptions& options) {
  std::vector<std::filesystem::path> written = outputs;
  written.push_back(options.rejects);
  std::erase(written, "");
  for (auto output = written.begin(); output != written.end(); ++output) {
    require_apart(*output, {written.begin(), output});
    require_apart(*output, inputs);
    for (const std::filesystem::path& input : inputs) {
      std::error_code ignored;
      require<FileError>(
          input != "-" || !std::filesystem::equivalent(*output, "/dev/stdin", ignored),
          output->string(), "writing it would overwrite standard input; name another file");
      if (!std::filesystem::is_directory(input, ignored)) continue;
      require<FileError>(!is_inside(*output, input), output->string(),
                         "it would lie in {}, and be read as input; name a file outside it",
                         input.string());
      require_apart(*output, input_files({input}));
    }
  }
}

void print_assumptions(const InputSummary& summary) {
  for (const std::string& sentence : summary.assumptions)
    std::cerr << "nearhop: note: " << sentence << '\n';
}

Json input_json(const InputSummary& summary) {
  Json files = Json::array();
  for (const InputFile& file : summary.files)
    files.push_back({{"path", file.path}, {"bytes", file.bytes}, {"hash", file.hash}});
  return {{"files", files},
          {"rows", summary.rows},
          {"rejected_rows", summary.rejected_rows},
          {"assumptions", summary.assumptions}};
}

}  // namespace nearhop::cli
