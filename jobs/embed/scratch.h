// The folder in which one embedding job keeps what it would need to resume.
//
// It is locked while the job runs. It is removed when the job ends, unless the job failed and left
// something worth resuming from.
//
// Several ranks share one folder. The first locks and clears it, and keeps the job's identity and
// its checkpoint. The others only add the files of their own matrices.
#pragma once

#include <nearhop/datasets/input.h>
#include <nearhop/jobs/embed/method.h>
#include <nearhop/jobs/ranks/ranks.h>

#include <chrono>
#include <optional>
#include <set>

namespace nearhop {

/// All that decides a job's result, by the names that a message would give it.
using JobIdentity = std::map<std::string, std::string>;

/// What reading the input gave, if the graph is in the folder's store.
struct StoredInput {
  InputSummary summary;
  std::uint64_t checksum = 0;
};

/// For a file of a TallMatrix, so that the folder knows it as its own.
std::string matrix_file_name(std::string_view owner, std::int64_t step);

class ScratchFolder {
 public:
  /// The folder for a job that writes `output`. It lies in `parent`, or else beside the output.
  static std::filesystem::path folder_for(const std::filesystem::path& output,
                                          const std::filesystem::path& parent);

  /// Throws FileError if another job holds the folder. `restart` discards what is in it. Without
  /// `checkpoint_seconds`, checkpoints are a minute apart, or ten times what the last one took.
  ScratchFolder(const Ranks& ranks, std::filesystem::path folder, bool restart,
                std::optional<double> checkpoint_seconds);
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  /// Collective. Throws unless all ranks see the first one's folder.
  void require_shared() const;

  const Ranks& ranks() const { return *ranks_; }
  const std::filesystem::path& folder() const { return folder_; }
  std::filesystem::path store_path() const;

  /// Whether an earlier run left anything.
  bool is_resumed() const { return earlier_.has_value(); }
  /// Adds to this job's identity. Throws FileError where the earlier run's differs.
  void identify(const JobIdentity& identity);
  /// Throws FileError, and says how to start afresh.
  [[noreturn]] void refuse(std::string_view reason) const;

  const std::optional<StoredInput>& stored_input() const { return stored_input_; }
  void save_stored_input(StoredInput input);

  /// Collective. The last checkpoint. Empty if there is none.
  MethodState saved_state() const;
  /// Collective. If one is due, calls `state`, saves the first rank's result and returns true.
  bool checkpoint(const std::function<MethodState()>& state);
  void remove_matrices_but(const std::set<std::filesystem::path>& needed) const;

  /// The job is done.
  void finish() { is_worth_keeping_ = false; }

 private:
  using Clock = std::chrono::steady_clock;

  void lock();
  void read_job_file();
  void write_job_file() const;
  MethodState read_checkpoint() const;
  void remove_files(const std::function<bool(const std::filesystem::path&)>& matches) const;

  const Ranks* ranks_;
  std::filesystem::path folder_;
  std::optional<double> checkpoint_seconds_;
  std::shared_ptr<void> lock_;
  JobIdentity identity_;
  std::optional<JobIdentity> earlier_;
  std::optional<StoredInput> stored_input_;
  bool is_worth_keeping_ = false;
  Clock::time_point last_checkpoint_ = Clock::now();
  std::chrono::duration<double> last_cost_{0};
};

}  // namespace nearhop
