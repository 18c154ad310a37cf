#include <nearhop/datasets/embedding_file.h>
#include <nearhop/engine/atomic_file.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/file.h>
#include <nearhop/engine/interrupt.h>
#include <nearhop/jobs/file_lock.h>
#include <nearhop/jobs/ranks/shards.h>

#include <fstream>
#include <nlohmann/json.hpp>
#include <random>
#include <thread>

namespace nearhop {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

constexpr std::size_t kRunDigits = 16;

// Jobs that write one output take turns, since each removes all shards but its own.
class Turn {
 public:
  explicit Turn(const fs::path& output) : path_(shard_folder(output).string() + ".lock") {
    for (lock_ = try_to_lock(path_, output); !lock_; lock_ = try_to_lock(path_, output)) {
      check_interrupt();
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
    }
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() {
    std::error_code ignored;
    fs::remove(path_, ignored);
  }

 private:
  fs::path path_;
  std::optional<FileLock> lock_;
};

std::string new_run(const Ranks& ranks) {
  std::random_device random;
  return ranks.broadcast(fmt::format("{:08x}{:08x}", random(), random()));
}

// The run, the rank, and all the endings of the output, such as ".csv.gz".
fs::path shard_path(const fs::path& output, std::string_view run, int rank) {
  const std::string name = output.filename().string();
  return shard_folder(output) / fmt::format("{}-{:05}{}", run, rank,
                                            name.substr(std::min(name.find('.', 1), name.size())));
}

// Also what killed runs left unfinished. Files that others have put in the folder stay.
void remove_other_runs(const fs::path& output, std::string_view kept_run) {
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(shard_folder(output), ignored)) {
    const std::string name = entry.path().filename().string();
    const bool is_shard =
        name.find_first_not_of("0123456789abcdef") == kRunDigits && name[kRunDigits] == '-';
    if (is_shard ? name.substr(0, kRunDigits) != kept_run : name.starts_with(".nearhop-")) {
      fs::remove(entry.path(), ignored);
    }
  }
}

void publish(const fs::path& output, std::string_view run, const std::vector<std::string>& accounts,
             const DescribeShards& describe) {
  std::vector<InputFile> files;
  Json shards = Json::array();
  for (int rank = 0; rank < std::ssize(accounts); ++rank) {
    if (accounts[rank].empty()) continue;
    Json shard = Json::parse(accounts[rank]);
    const fs::path path = shard_path(output, run, rank);
    const InputFile& file = files.emplace_back(path.string(), shard["bytes"], shard["hash"]);
    require<Error>(File::open(path).size() == file.bytes, file.path,
                   "this is not the file that rank {} wrote", rank);
    shard["path"] = (path.parent_path().filename() / path.filename()).string();
    shards.push_back(std::move(shard));
  }
  Json manifest =
      describe ? Json::parse(describe(files)) : Json{{"format", "nearhop shards"}, {"version", 1}};
  manifest["shards"] = std::move(shards);
  const std::string text = manifest.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
  const fs::path path = manifest_path(output);
  write_atomically(path, [&](const fs::path& temporary) {
    File::create(temporary, path.string()).write(0, text.data(), std::ssize(text));
  });
  // Readers prefer a file at the output's own name, so that goes before the older shards.
  fs::remove(output);
  remove_other_runs(output, run);
}

}  // namespace

fs::path shard_folder(const fs::path& output) { return output.string() + ".shards"; }

void require_shards_writable(const Ranks& ranks, const fs::path& output) {
  const fs::path folder = shard_folder(output);
  const fs::path probe = output.parent_path() / (".nearhop-" + new_run(ranks) + ".probe");
  require_writable(output);
  require_writable(manifest_path(output));
  require<FileError>(!fs::exists(folder) || fs::is_directory(folder), folder.string(),
                     "cannot write shards here: it is not a folder");
  if (fs::exists(folder)) require_writable(folder / probe.filename());
  // The manifest is JSON, and must name the shards exactly.
  const Json name = folder.filename().string();
  require<FileError>(Json::parse(name.dump(-1, ' ', false, Json::error_handler_t::replace)) == name,
                     output.string(), "the name of an output in shards must be valid UTF-8");

  // Locking it shows that a Turn can be had here.
  if (ranks.is_first()) try_to_lock(probe, output);
  ranks.barrier();
  const std::int64_t blind = ranks.all_reduce(
      std::int64_t{fs::exists(probe) ? ranks.size() : ranks.rank()}, AllReduce::kMin);
  if (ranks.is_first()) fs::remove(probe);
  ranks.barrier();
  require<FileError>(blind == ranks.size(), output.string(),
                     "rank {} does not see the first rank's files here; all must share this folder",
                     blind);
}

fs::path write_shards(const Ranks& ranks, const fs::path& output, std::int64_t rows,
                      const std::function<void(const fs::path&)>& write,
                      const DescribeShards& describe) {
  require_shards_writable(ranks, output);
  std::optional<Turn> turn;
  if (ranks.is_first()) turn.emplace(output);
  ranks.barrier();
  fs::create_directory(shard_folder(output));
  const std::string run = new_run(ranks);
  std::string account;
  if (rows > 0) {
    const fs::path path = shard_path(output, run, ranks.rank());
    write(path);
    File::open(path).sync();
    const InputFile file = describe_file(path);
    account = Json{{"path", ""},
                   {"rank", ranks.rank()},
                   {"rows", rows},
                   {"bytes", file.bytes},
                   {"hash", file.hash}}
                  .dump();
  }
  const std::vector<std::string> accounts = ranks.all_gather(account);
  if (ranks.is_first()) publish(output, run, accounts, describe);
  turn.reset();
  ranks.barrier();
  return manifest_path(output);
}

void write_unsharded(const fs::path& output, const std::function<void()>& write) {
  std::error_code ignored;
  const auto lists_shards = [&] {
    return fs::is_regular_file(manifest_path(output), ignored) &&
           Json::parse(std::ifstream(manifest_path(output)), nullptr, false).contains("shards");
  };
  std::optional<Turn> turn;
  try {
    turn.emplace(output);
  } catch (const FileError&) {  // NOLINT(*empty-catch)
    // Where there can be no lock, ranks refuse to write, so there is nobody to wait for.
  }
  remove_unfinished_writes(output);
  write();
  if (!fs::is_directory(shard_folder(output), ignored) && !lists_shards()) return;
  if (lists_shards()) fs::remove(manifest_path(output));
  remove_other_runs(output, "");
  fs::remove(shard_folder(output), ignored);
}

}  // namespace nearhop
