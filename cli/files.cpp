#include "files.h"

#include <nearhop/engine/check.h>
#include <nearhop/jobs/ranks/shards.h>

namespace nearhop::cli {
namespace {

namespace fs = std::filesystem;

fs::path resolved(const fs::path& path) {
  std::error_code error;
  const fs::path absolute = fs::absolute(path, error);
  const fs::path canonical = fs::weakly_canonical(absolute, error);
  // A shell's pipe, such as /dev/fd/63, is a link to no path.
  return error ? absolute : canonical;
}

// The files of a folder, and the held-out lists that lie beside a matrix of interactions or beside
// OGB's raw folder.
bool is_part_of(const fs::path& file, const fs::path& data) {
  const std::string name = data.string();
  constexpr std::string_view kMatrix = "train.npz";
  if (name.ends_with(kMatrix))
    return file.string().starts_with(name.substr(0, name.size() - kMatrix.size()) + "test.txt");
  const bool may_be_read = file.extension() != ".safetensors" && file.extension() != ".npz";
  return may_be_read && (is_inside(file, data) ||
                         (data.filename() == "raw" && is_inside(file, data / ".." / "split")));
}

}  // namespace

bool is_inside(const fs::path& file, const fs::path& folder) {
  return resolved(file).string().starts_with((resolved(folder) / "").string());
}

void require_apart(const fs::path& output, const std::vector<fs::path>& others) {
  const fs::path target = resolved(output);
  std::error_code ignored;
  for (const fs::path& other : others) {
    if (output.empty() || other.empty()) continue;
    const bool clashes = target == resolved(other) || fs::equivalent(target, other, ignored) ||
                         (fs::exists(target, ignored) && is_part_of(target, resolved(other)));
    require<FileError>(!clashes, output.string(),
                       "writing it would overwrite {}; name another file", other.string());
    const bool is_shard = fs::equivalent(other, shard_folder(output), ignored) ||
                          is_inside(other, shard_folder(output));
    require<FileError>(!is_shard, output.string(),
                       "writing it would remove its older shards, and {} is among them; name "
                       "another file",
                       other.string());
  }
}

}  // namespace nearhop::cli
