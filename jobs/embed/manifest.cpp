#include <nearhop/datasets/embedding/shards.h>
#include <nearhop/engine/check.h>
#include <nearhop/jobs/embed/manifest.h>

#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>
#include <random>

namespace nearhop {
namespace {

using Json = nlohmann::ordered_json;

std::string text_of(const Json& json, int indent = -1) {
  // A path need not be valid UTF-8.
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json file_json(const InputFile& file) {
  return {{"path", file.path}, {"bytes", file.bytes}, {"hash", file.hash}};
}

Json reading_json(const InputOptions& input) {
  return {{"source", input.source},
          {"target", input.target},
          {"weight", input.weight},
          {"header", or_null(input.header)},
          {"delimiter", input.delimiter ? Json(std::string(1, *input.delimiter)) : Json()},
          {"comments", or_null(input.comments)},
          {"max_bad_rows", input.max_bad_rows},
          {"directed", or_null(input.directed)},
          {"bipartite", input.bipartite}};
}

InputOptions options_in(const Json& json) {
  const auto choice = [&](const char* key) {
    return json.at(key).is_null() ? std::nullopt : std::optional(json.at(key).get<bool>());
  };
  InputOptions options{.source = json.at("source"),
                       .target = json.at("target"),
                       .weight = json.at("weight"),
                       .header = choice("header"),
                       .comments = choice("comments"),
                       .max_bad_rows = json.at("max_bad_rows")};
  const Json& delimiter = json.at("delimiter");
  if (!delimiter.is_null()) options.delimiter = delimiter.get<std::string>()[0];
  return options;
}

// A folder, as of the parts of a table, counts as all its files in order.
Json contents_json(const std::filesystem::path& path) {
  if (std::filesystem::is_regular_file(path)) return file_json(describe_file(path));
  if (!std::filesystem::is_directory(path)) return path.string();
  InputFile folder{path.string()};
  for (const std::filesystem::path& part : input_files({path})) {
    const InputFile file = describe_file(part);
    folder.bytes += file.bytes;
    folder.hash = fmt::format("{:016x}", hash_id(folder.hash + file.hash));
  }
  return file_json(folder);
}

Json settings_json(const MethodSettings& settings) {
  Json json{{"method", settings.method},
            {"dim", settings.dim},
            {"seed", settings.seed},
            {"device", to_string(settings.device)}};
  for (const auto& [name, value] : settings.numbers) {
    const bool is_whole = value == std::floor(value) && std::abs(value) < 1e15;
    json[name] = is_whole ? Json(settings.whole(name)) : Json(value);
  }
  for (const auto& [name, path] : settings.files) json[name] = contents_json(path);
  return json;
}

Json input_json(const InputOptions& options, const InputSummary& summary) {
  Json files = Json::array();
  for (const InputFile& file : summary.files) files.push_back(file_json(file));
  return {{"files", files},
          {"options", reading_json(options)},
          {"rows", summary.rows},
          {"rejected_rows", summary.rejected_rows},
          {"assumptions", summary.assumptions}};
}

Json ranks_json(const RanksReport& ranks) {
  return {{"count", ranks.count},
          {"cut_edges", ranks.cut_edges},
          {"ghosts", ranks.ghosts},
          {"bytes_sent", ranks.bytes_sent}};
}

Json drift_json(const Drift& drift) {
  Json most_moved = Json::array();
  for (const auto& [id, moved] : drift.most_moved) {
    most_moved.push_back({{"id", id}, {"drift", moved}});
  }
  return {{"previous", file_json(drift.previous)},
          {"shared", drift.shared},
          {"added", drift.added},
          {"removed", drift.removed},
          {"mean_unaligned", drift.mean_unaligned},
          {"mean", drift.mean},
          {"median", drift.median},
          {"p95", drift.p95},
          {"histogram", drift.histogram},
          {"most_moved", most_moved}};
}

// A manifest's paths are relative to where its job ran. From elsewhere, an input is looked for
// where it lay in relation to the output.
std::string found_again(const std::string& input, const std::filesystem::path& output,
                        const std::filesystem::path& manifest) {
  namespace fs = std::filesystem;
  const fs::path moved =
      manifest.parent_path() / fs::path(input).lexically_relative(output.parent_path());
  std::error_code ignored;
  return !fs::exists(input, ignored) && fs::is_regular_file(moved, ignored) ? moved.string()
                                                                            : input;
}

}  // namespace

JobIdentity identity_of(const InputOptions& input, const MethodSettings& settings) {
  JobIdentity identity{{"version", NEARHOP_VERSION}};
  for (const Json& group : {settings_json(settings), reading_json(input)}) {
    for (auto entry = group.begin(); entry != group.end(); ++entry) {
      const Json& value = entry->is_object() ? entry->at("hash") : *entry;
      identity["setting '" + entry.key() + "'"] = value.is_null() ? "unset" : text_of(value);
    }
  }
  // Nothing shows that a pipe holds what it held before.
  for (const auto& [name, path] : settings.files) {
    if (path != "-" && !std::filesystem::is_other(path)) continue;
    identity["setting '" + name + "'"] = fmt::format("stream {:08x}", std::random_device()());
  }
  return identity;
}

std::optional<EmbeddedInput> embedded_input(const std::filesystem::path& embedding) {
  const std::filesystem::path path = manifest_path(embedding_name(embedding));
  std::ifstream file(path);
  if (!file) return {};
  try {
    const Json manifest = Json::parse(file);
    // That of a prediction lists only its shards.
    if (manifest.contains("shards") && !manifest.contains("input")) return {};
    if (manifest.at("output").at("hash") != describe_embedding(embedding).hash) return {};
    EmbeddedInput input{{}, options_in(manifest.at("input").at("options"))};
    const std::string output = manifest.at("output").at("path");
    for (const Json& entry : manifest.at("input").at("files")) {
      input.files.push_back(
          {found_again(entry.at("path"), output, path), entry.at("bytes"), entry.at("hash")});
    }
    return input;
  } catch (const Json::exception& error) {
    fail<FileError>(path.string(), "it is not a manifest: {}", error.what());
  }
}

std::string embed_manifest(const EmbedOptions& options, const EmbedReport& report) {
  const Json json{{"version", NEARHOP_VERSION},
                  {"output", report.output.path.empty() ? Json() : file_json(report.output)},
                  {"settings", settings_json(report.settings)},
                  {"input", input_json(options.input, report.input)},
                  {"num_nodes", report.size.num_nodes},
                  {"num_edges", report.counts.pairs()},
                  {"merged_rows", report.counts.merged_rows},
                  {"self_loops", report.counts.self_loops},
                  {"directed", report.size.directed},
                  {"weighted", report.size.weighted},
                  {"bipartite", report.bipartite},
                  {"zero_vectors", report.zero_vectors},
                  {"drift", report.drift ? drift_json(*report.drift) : Json()},
                  {"warnings", report.warnings},
                  {"resumed", report.resumed},
                  {"slice_columns", report.slice_cols},
                  {"ranks", ranks_json(report.ranks)},
                  {"seconds",
                   {{"read", report.read_seconds},
                    {"partition", report.partition_seconds},
                    {"embed", report.embed_seconds},
                    {"write", report.write_seconds}}}};
  return text_of(json, 2) + '\n';
}

}  // namespace nearhop
