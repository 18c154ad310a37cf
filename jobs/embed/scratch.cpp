#include <nearhop/datasets/npz.h>
#include <nearhop/engine/atomic_file.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/file.h>
#include <nearhop/jobs/embed/scratch.h>
#include <nearhop/jobs/embed/together.h>
#include <nearhop/jobs/file_lock.h>

#include <fstream>
#include <nlohmann/json.hpp>

namespace nearhop {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(InputFile, path, bytes, hash)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(InputSummary, files, rows, rejected_rows, assumptions)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StoredInput, summary, checksum)

namespace {

namespace fs = std::filesystem;

constexpr std::string_view kLockFile = "lock";
constexpr std::string_view kJobFile = "job.json";
constexpr std::string_view kStoreFile = "graph.store";
constexpr std::string_view kCheckpointFile = "checkpoint.npz";
constexpr std::string_view kMatrixEnding = ".matrix";

bool is_matrix(const fs::path& path) { return path.extension() == kMatrixEnding; }

// What write_atomically() leaves of a write that was killed.
bool is_unfinished(const fs::path& path) {
  return path.filename().string().starts_with(".nearhop-");
}

bool is_saved_work(const fs::path& path) {
  const std::string name = path.filename().string();
  return is_matrix(path) || is_unfinished(path) || name == kJobFile || name == kStoreFile ||
         name == kCheckpointFile;
}

// A job's lock file comes before all its work and goes after it, so work without one is a user's.
void require_no_foreign_files(const fs::path& folder) {
  if (fs::exists(folder / kLockFile)) return;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    require<FileError>(!is_saved_work(entry.path()), folder.string(),
                       "no job made this folder, and using it for scratch would delete {}; move "
                       "it, or name another place with --scratch",
                       entry.path().filename().string());
  }
}

}  // namespace

std::string matrix_file_name(std::string_view owner, std::int64_t step) {
  return fmt::format("{}-{}{}", owner, step, kMatrixEnding);
}

fs::path ScratchFolder::folder_for(const fs::path& output, const fs::path& parent) {
  constexpr std::size_t kMaxStemBytes = 200;
  const std::string name = output.filename().string();
  if (parent.empty() && name.size() <= kMaxStemBytes) return output.string() + ".scratch";
  // Outputs of one name in different folders may share a parent.
  return (parent.empty() ? output.parent_path() : parent) /
         fmt::format("nearhop-{:016x}.scratch", hash_id(fs::weakly_canonical(output).string()));
}

ScratchFolder::ScratchFolder(const Ranks& ranks, fs::path folder, bool restart,
                             std::optional<double> checkpoint_seconds)
    : ranks_(&ranks), folder_(std::move(folder)), checkpoint_seconds_(checkpoint_seconds) {
  if (!ranks.is_first()) return;
  lock();
  if (restart) fs::remove(folder_ / kJobFile);
  is_worth_keeping_ = fs::exists(folder_ / kJobFile);
  remove_files(is_worth_keeping_ ? is_unfinished : is_saved_work);
  if (is_worth_keeping_) read_job_file();
}

ScratchFolder::~ScratchFolder() {
  if (is_worth_keeping_ || !ranks_->is_first()) return;
  std::error_code ignored;
  // The rest means nothing without this one, so a kill in between does no harm.
  fs::remove(folder_ / kJobFile, ignored);
  remove_files(is_saved_work);
  fs::remove(folder_ / kLockFile, ignored);
  fs::remove(folder_, ignored);
}

void ScratchFolder::lock() {
  std::error_code error;
  fs::create_directories(folder_, error);
  require<FileError>(!error, folder_.string(), "cannot make this scratch folder: {}",
                     error.message());
  require_no_foreign_files(folder_);
  std::optional<FileLock> lock = try_to_lock(folder_ / kLockFile, folder_);
  if (!lock) {
    fail<FileError>(folder_.string(),
                    "another job that writes the same output is using this scratch folder");
  }
  lock_ = *std::move(lock);
}

void ScratchFolder::require_shared() const {
  ranks_->barrier();
  check_together(*ranks_, [&] {
    require<FileError>(fs::exists(folder_ / kLockFile), folder_.string(),
                       "rank {} cannot see this scratch folder; with --scratch, name a place that "
                       "all ranks share",
                       ranks_->rank());
  });
}

void ScratchFolder::remove_files(const std::function<bool(const fs::path&)>& matches) const {
  std::error_code error;
  std::error_code ignored;
  for (fs::directory_iterator entry(folder_, error); entry != fs::directory_iterator();
       entry.increment(error)) {
    if (matches(entry->path())) fs::remove(entry->path(), ignored);
  }
}

void ScratchFolder::remove_matrices_but(const std::set<fs::path>& needed) const {
  if (!ranks_->is_first()) return;
  remove_files([&](const fs::path& path) { return is_matrix(path) && !needed.contains(path); });
}

fs::path ScratchFolder::store_path() const { return folder_ / kStoreFile; }

void ScratchFolder::refuse(std::string_view reason) const {
  fail<FileError>(folder_.string(),
                  "cannot resume the unfinished job here: {}. To start afresh, add --restart",
                  reason);
}

void ScratchFolder::read_job_file() {
  try {
    const auto job = nlohmann::json::parse(std::ifstream(folder_ / kJobFile));
    earlier_ = job.at("identity").get<JobIdentity>();
    if (job.contains("input")) stored_input_ = job.at("input").get<StoredInput>();
  } catch (const nlohmann::json::exception&) {
    refuse(fmt::format("{} is damaged", kJobFile));
  }
}

void ScratchFolder::write_job_file() const {
  // What this run has yet to identify must still be checked by the next.
  JobIdentity identity = identity_;
  if (earlier_) identity.insert(earlier_->begin(), earlier_->end());
  nlohmann::json job{{"identity", identity}};
  if (stored_input_) job["input"] = *stored_input_;
  const std::string text = job.dump(1, ' ', false, nlohmann::json::error_handler_t::replace);
  const fs::path path = folder_ / kJobFile;
  write_atomically(path, [&](const fs::path& temporary) {
    File::create(temporary, path.string()).write(0, text.data(), std::ssize(text));
  });
}

void ScratchFolder::identify(const JobIdentity& identity) {
  for (const auto& [name, value] : identity) {
    identity_[name] = value;
    if (!earlier_) continue;
    const auto before = earlier_->find(name);
    // A name that the earlier run lacks belongs to another method, which is itself a difference.
    if (before != earlier_->end() && before->second != value) {
      refuse(fmt::format("its {} changed from {} to {}", name, before->second, value));
    }
  }
}

void ScratchFolder::save_stored_input(StoredInput input) {
  stored_input_ = std::move(input);
  // An error on another rank kills this one, and must not leave a job that stands in the way of a
  // corrected command. The first checkpoint will write the file.
  if (ranks_->size() == 1 || is_resumed()) write_job_file();
}

MethodState ScratchFolder::saved_state() const {
  const MethodState read = ranks_->is_first() ? read_checkpoint() : MethodState();
  MethodState state;
  auto entry = read.begin();
  for (std::int64_t left = ranks_->all_reduce(std::ssize(read)); left > 0; --left) {
    const auto [name, tensor] = entry != read.end() ? *entry++ : MethodState::value_type();
    const std::string shared_name = ranks_->broadcast(name);
    state[shared_name] = ranks_->broadcast(tensor);
  }
  return state;
}

MethodState ScratchFolder::read_checkpoint() const {
  MethodState state;
  if (!fs::exists(folder_ / kCheckpointFile)) return state;
  try {
    const NpzReader file(folder_ / kCheckpointFile);
    for (const std::string& name : file.names()) state[name] = file.read(name);
  } catch (const FileError&) {
    refuse(fmt::format("{} is damaged", kCheckpointFile));
  }
  return state;
}

bool ScratchFolder::checkpoint(const std::function<MethodState()>& state) {
  const Clock::time_point start = Clock::now();
  const double interval = checkpoint_seconds_.value_or(std::max(60.0, 10 * last_cost_.count()));
  const bool is_due = std::chrono::duration<double>(start - last_checkpoint_).count() >= interval;
  if (ranks_->all_reduce(std::int64_t{is_due ? 1 : 0}) == 0) return false;
  const MethodState tensors = state();
  if (ranks_->is_first()) {
    if (!fs::exists(folder_ / kJobFile)) write_job_file();
    write_npz(folder_ / kCheckpointFile, {tensors.begin(), tensors.end()});
  }
  // No rank may remove its files of the checkpoint before until that one has been replaced.
  ranks_->barrier();
  is_worth_keeping_ = true;
  last_checkpoint_ = Clock::now();
  last_cost_ = last_checkpoint_ - start;
  return true;
}

}  // namespace nearhop
