#include <fmt/format.h>
#include <nearhop/datasets/embedding/shards.h>
#include <nearhop/engine/atomic_file.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/machine.h>
#include <nearhop/jobs/embed/embed.h>
#include <nearhop/jobs/ranks/ranks.h>

#include <fstream>
#include <iostream>
#include <memory>

#include "files.h"
#include "input_flags.h"
#include "pages/embed_page.h"
#include "progress.h"

namespace nearhop::cli {
namespace {

struct EmbedFlags {
  EmbedJob job;
  std::vector<std::string> edges;
  std::string output;
  std::string scratch;
  std::string partition;
  std::string align_to;
  std::string page;
  std::string method;
  std::string device = "cpu";
  bool dry_run = false;
};

std::string bytes(std::int64_t count) { return format_bytes(static_cast<double>(count)); }

Report dry_run(const EmbedJob& job) {
  const EmbedNeeds needs = estimate_embed_job(job);
  Json json{
      {"num_nodes", needs.size.num_nodes},   {"stored_edges", needs.size.num_edges},
      {"memory_bytes", needs.memory},        {"least_memory_limit_bytes", needs.least_memory_limit},
      {"scratch_bytes", needs.scratch_disk}, {"output_bytes", needs.output_disk}};
  std::string verdict;
  if (job.memory_limit) {
    const bool fits = *job.memory_limit >= needs.least_memory_limit;
    json["fits"] = fits;
    verdict =
        fmt::format("; {} {}", bytes(*job.memory_limit), fits ? "is enough" : "is too little");
  }
  return {json,
          fmt::format("about {} nodes and {} stored edges, by {}; nothing was written\n"
                      "memory: up to {} without a limit; the least --memory-limit is {}M{}\n"
                      "disk: up to {} of scratch, and {} of output\n",
                      with_commas(needs.size.num_nodes), with_commas(needs.size.num_edges),
                      job.settings.method, bytes(needs.memory), needs.least_memory_limit >> 20U,
                      verdict, bytes(needs.scratch_disk), bytes(needs.output_disk))};
}

std::string describe_run(const EmbedReport& report) {
  std::string text = fmt::format(
      "wrote {} ({}): {} vectors of {} by {}, in {}\n"
      "from {} rows: {} {} edges, {} rows merged, {} self loops, {} rows rejected\n",
      report.output.path, bytes(report.output.bytes), with_commas(report.size.num_nodes),
      report.settings.dim, report.settings.method, format_seconds(report.seconds()),
      with_commas(report.counts.rows), with_commas(report.counts.pairs()),
      report.size.directed ? "directed" : "undirected", with_commas(report.counts.merged_rows),
      with_commas(report.counts.self_loops), with_commas(report.input.rejected_rows));
  if (const RanksReport& ranks = report.ranks; ranks.count > 1) {
    const double cut =
        static_cast<double>(ranks.cut_edges) / static_cast<double>(report.size.num_edges);
    text +=
        fmt::format("on {} ranks, as the shards that {} lists: {:.1f}% of the edges cut, {} sent\n",
                    ranks.count, manifest_path(report.output.path).string(), 100 * cut,
                    bytes(ranks.bytes_sent));
  }
  if (const auto& drift = report.drift) {
    text += fmt::format(
        "aligned to {}: {} ids shared, {} added, {} removed\n"
        "drift (1 - cosine): mean {:.4f}, median {:.4f}, 95th percentile {:.4f}; mean {:.4f} "
        "before aligning\n",
        drift->previous.path, with_commas(drift->shared), with_commas(drift->added),
        with_commas(drift->removed), drift->mean, drift->median, drift->p95, drift->mean_unaligned);
  }
  return text;
}

// The output may replace the embedding that it is aligned to, and nothing else that is read.
void require_safe_paths(const EmbedJob& job, const std::filesystem::path& page) {
  const std::filesystem::path manifest = manifest_path(job.output);
  InputPaths inputs = job.edges;
  for (const auto& [name, path] : job.settings.files) inputs.push_back(path);
  require_apart_from_input({job.output, manifest, page, job.partition}, inputs, job.input);
  if (!job.align_to.empty()) {
    const InputPaths previous = embedding_files(job.align_to);
    for (const auto& written : {page, job.partition, job.input.rejects})
      require_apart(written, previous);
    // As when a pattern such as *.csv has come to match last night's output.
    for (const std::filesystem::path& input : input_files(job.edges)) {
      for (const std::filesystem::path& file : previous) {
        std::error_code ignored;
        require<FileError>(!std::filesystem::equivalent(input, file, ignored), input.string(),
                           "it is the embedding to align to, and would also be read as edges");
      }
    }
  }
  if (!job.scratch.empty()) require_apart_from_input({job.scratch / "nearhop"}, inputs, {});
}

Report run(const EmbedFlags& flags) {
  EmbedJob job = flags.job;
  job.edges.assign(flags.edges.begin(), flags.edges.end());
  job.output = flags.output;
  job.scratch = flags.scratch;
  job.partition = flags.partition;
  job.align_to = flags.align_to;
  job.settings.device = world().device(flags.device);
  if (job.settings.files.contains("model")) job.settings.method = "model";
  if (!flags.method.empty()) job.settings.method = flags.method;
  require_safe_paths(job, flags.page);
  if (!flags.page.empty()) {
    require_writable(flags.page);
    job.inspect = std::bind_front(write_embed_page, flags.page);
  }
  StageProgress progress;
  job.progress = std::ref(progress);
  job.on_read = [&](const InputSummary& summary) {
    progress.clear();
    print_assumptions(summary);
  };
  job.on_warning = [&](const std::string& warning) {
    progress.clear();
    std::cerr << "nearhop: warning: " << warning << '\n';
  };
  if (flags.dry_run) return dry_run(job);
  const EmbedReport report = run_embed_job(job);
  if (!world().is_first()) return {};
  return {Json::parse(std::ifstream(manifest_path(job.output))), describe_run(report)};
}

// One flag for each name, however many methods have it.
void add_method_flags(CLI::App& app, MethodSettings& settings) {
  using Kind = MethodParameter::Kind;
  for (const EmbedMethod& method : embed_methods()) {
    for (const MethodParameter& parameter : method.parameters) {
      const std::string name(parameter.name);
      std::string flag = "--" + name;
      std::ranges::replace(flag, '_', '-');
      const std::string use = parameter.kind == Kind::kFile
                                  ? std::string(method.name)
                                  : fmt::format("{}: {}", method.name, parameter.default_value);
      CLI::Option* option = app.get_option_no_throw(flag);
      if (option != nullptr) {
        const std::string help = option->get_description();
        option->description(fmt::format("{}, {})", help.substr(0, help.size() - 1), use));
        continue;
      }
      const std::string help = fmt::format("{} ({})", parameter.help, use);
      if (parameter.kind == Kind::kFile) {
        const auto set = [&settings, name](const std::string& path) {
          settings.files[name] = path;
        };
        option = app.add_option_function<std::string>(flag, set, help)->check(file_name());
      } else {
        const auto set = [&settings, name](double value) { settings.numbers[name] = value; };
        option = app.add_option_function<double>(flag, set, help)
                     ->type_name(parameter.kind == Kind::kWhole ? "INT" : "FLOAT");
      }
      option->group("Method");
    }
  }
}

}  // namespace

Command add_embed(CLI::App& parent) {
  const auto flags = std::make_shared<EmbedFlags>();
  EmbedJob& job = flags->job;
  CLI::App& app = *parent.add_subcommand("embed", "Make a vector for each id in edge files");
  app.footer(
      "Example:\n  nearhop embed edges/ -o today.npz --align-to yesterday.npz --memory-limit 4G\n"
      "A job that is killed resumes when the same command is run again.");
  app.add_option("EDGES", flags->edges, "Edge files, folders of them, or - for standard input")
      ->required()
      ->check(file_name());
  app.add_option("-o,--output", flags->output, "The .npz, .parquet, .txt or .csv file to write")
      ->required()
      ->check(file_name());
  std::vector<std::string> methods;
  for (const EmbedMethod& method : embed_methods()) methods.emplace_back(method.name);
  app.add_option("--method", flags->method, "How to make the vectors")
      ->check(CLI::IsMember(methods))
      ->default_str(job.settings.method);
  app.add_option("--dim", job.settings.dim, "The width of the vectors")
      ->transform(whole_number(1, kMaxEmbeddingDim))
      ->capture_default_str();
  app.add_option("--align-to", flags->align_to, "An earlier output, to stay comparable with")
      ->check(file_name());
  app.add_option("--report", flags->page, "An HTML page to write, with a map of the vectors")
      ->check(file_name());
  app.add_option("--memory-limit", job.memory_limit,
                 "For the whole process, such as 4G; the rest goes to disk")
      ->transform(byte_count())
      ->type_name("SIZE");
  app.add_option("--scratch", flags->scratch, "Where on disk; the output's folder if left out")
      ->check(file_name());
  app.add_option("--partition", flags->partition,
                 "For several ranks: the file of parts, which is made if there is none")
      ->check(file_name());
  app.add_option("--checkpoint-every", job.checkpoint_seconds,
                 "Seconds; 0: after every step. A minute or more if left out")
      ->check(real_number(0));
  app.add_flag("--restart", job.restart, "Discard what a killed run left, and start afresh");
  app.add_flag("--dry-run", flags->dry_run, "Only print the memory and disk needed");
  add_seed(app, job.settings.seed);
  add_device(app, flags->device);
  add_input_flags(app, job.input);
  add_method_flags(app, job.settings);
  return {&app, [flags] { return run(*flags); }, true};
}

}  // namespace nearhop::cli
