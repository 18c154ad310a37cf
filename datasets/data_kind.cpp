#include <nearhop/datasets/collection_formats.h>
#include <nearhop/datasets/data_kind.h>
#include <nearhop/datasets/interactions.h>
#include <nearhop/datasets/npz_parts.h>
#include <nearhop/datasets/triples.h>

#include <array>

namespace nearhop {

std::string to_string(DataKind kind) {
  constexpr std::array kNames{"nodes", "graphs", "triples", "interactions"};
  return kNames.at(static_cast<int>(kind));
}

DataKind data_kind(const std::filesystem::path& path) {
  std::error_code ignored;
  if (!std::filesystem::is_directory(path, ignored)) {
    const auto is_array = [](const std::string& name) { return name.ends_with(".npy"); };
    const bool is_zip = path.extension() == ".zip";
    const ZipArchive archive = open_zip(path.string(), is_zip ? "a zip file" : "an .npz file");
    if (path.extension() == ".npz" || std::ranges::any_of(member_names(archive), is_array)) {
      if (holds_npz_collection(path)) return DataKind::kGraphs;
      return holds_interactions(path) ? DataKind::kInteractions : DataKind::kNodes;
    }
  }
  if (holds_triples(path)) return DataKind::kTriples;
  const Folder folder(path);
  require<FileError>(folder.prefix_of(kTuMark) || folder.prefix_of(kOgbMark), path.string(),
                     "expected an .npz file, or a folder that holds TU's NAME{}, OGB's raw/{} or "
                     "triples in train.txt",
                     kTuMark, kOgbMark);
  return DataKind::kGraphs;
}

}  // namespace nearhop
