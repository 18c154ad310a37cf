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
  const InputFormat format = input_format({path});
  if (format == InputFormat::kNpz) {
    if (holds_npz_collection(path)) return DataKind::kGraphs;
    return holds_interactions(path) ? DataKind::kInteractions : DataKind::kNodes;
  }
  std::error_code ignored;
  const bool is_zip = path.extension() == ".zip" || first_bytes(path).starts_with(kZipMark);
  if (!is_zip && (path == "-" || !std::filesystem::is_directory(path, ignored)))
    return DataKind::kNodes;
  if (holds_triples(path)) return DataKind::kTriples;
  const Folder folder(path);
  if (folder.prefix_of(kTuMark)) return DataKind::kGraphs;
  if (const std::optional<std::string> prefix = folder.prefix_of(kOgbMark)) {
    LineReader counts = folder.open(*prefix + std::string(kOgbMark));
    const bool is_one = counts.next() && !counts.next();
    return is_one && !folder.contains(*prefix + "graph-label.csv") ? DataKind::kNodes
                                                                   : DataKind::kGraphs;
  }
  require<FileError>(!is_zip, path.string(),
                     "expected an .npz file, or an archive that holds TU's NAME{}, OGB's raw/{} or "
                     "triples in train.txt",
                     kTuMark, kOgbMark);
  return DataKind::kNodes;
}

DataKind data_kind(const std::filesystem::path& path, const NodeTables& tables) {
  const DataKind kind = data_kind(path);
  require<FileError>(kind == DataKind::kNodes || !tables.is_given(), path.string(),
                     "it holds {}, and the options for edge files and tables are for one graph",
                     to_string(kind));
  return kind;
}

}  // namespace nearhop
