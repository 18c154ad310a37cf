#include <nearhop/datasets/embedding/shards.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/file.h>

#include <nlohmann/json.hpp>

namespace nearhop {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kManifestEnding = ".manifest.json";

}  // namespace

fs::path manifest_path(const fs::path& output) { return output.string().append(kManifestEnding); }

fs::path embedding_name(const fs::path& path) {
  const std::string& name = path.native();
  if (!name.ends_with(kManifestEnding)) return path;
  return name.substr(0, name.size() - kManifestEnding.size());
}

std::optional<EmbeddingShards> find_shards(const fs::path& path) {
  const fs::path name = embedding_name(path);
  const fs::path manifest = manifest_path(name);
  std::error_code ignored;
  if (fs::exists(name, ignored) || !fs::exists(manifest, ignored)) return {};
  const File file = File::open(manifest);
  std::string text(file.size(), '\0');
  file.read(0, text.data(), std::ssize(text));
  try {
    const auto json = nlohmann::json::parse(text);
    if (!json.contains("shards")) return {};
    EmbeddingShards shards{{}, 0, json.value("bipartite", false)};
    for (const auto& shard : json.at("shards")) {
      shards.files.push_back({manifest.parent_path() / shard.at("path").get<std::string>(),
                              shard.at("bytes"), shard.at("hash")});
      shards.rows += shard.at("rows").get<std::uint32_t>();
    }
    return shards;
  } catch (const nlohmann::json::exception& error) {
    fail<FileError>(manifest.string(), "it is not a manifest: {}", error.what());
  }
}

InputPaths embedding_files(const fs::path& path) {
  InputPaths paths{embedding_name(path), manifest_path(embedding_name(path))};
  if (const auto shards = find_shards(path)) {
    for (const InputFile& shard : shards->files) paths.emplace_back(shard.path);
  }
  return paths;
}

InputFile describe_shards(const fs::path& name, const std::vector<InputFile>& shards) {
  InputFile whole{name.string()};
  for (const InputFile& shard : shards) {
    whole.bytes += shard.bytes;
    whole.hash += shard.hash;
  }
  whole.hash = fmt::format("{:016x}", hash_id(whole.hash));
  return whole;
}

InputFile describe_embedding(const fs::path& path) {
  const auto shards = find_shards(path);
  const fs::path name = embedding_name(path);
  return shards ? describe_shards(name, shards->files) : describe_file(name);
}

}  // namespace nearhop
