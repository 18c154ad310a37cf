#include <nearhop/engine/check.h>
#include <nearhop/engine/machine.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/jobs/ranks/network.h>
#include <poll.h>
#include <sched.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <iostream>

namespace nearhop {
namespace {

// Never destroyed: a process that exits without leaving must not wait for the others.
Network* network = nullptr;
bool is_joined = false;

std::optional<int> number_in(const char* variable) {
  const char* const value = std::getenv(variable);  // NOLINT(*mt-unsafe)
  if (value == nullptr || *value == '\0') return std::nullopt;
  const std::string_view digits(value);
  int number = -1;
  const bool is_number = std::from_chars(digits.begin(), digits.end(), number).ptr == digits.end();
  require(is_number && number >= 0, variable, "expected a whole number, found '{}'", digits);
  return number;
}

// The launcher ends a job by signals, and does not tell the ranks why. Once any rank has gone it
// kills the rest, so the others leave the first one time to speak.
void explain_signal(int number) {
  if (network->is_first()) {
    say_last_words("nearhop: error: the job was interrupted, or one of its ranks has died\n");
  } else {
    poll(nullptr, 0, /*timeout=*/1000);
  }
  std::signal(number, SIG_DFL);
  std::raise(number);
}

// The ranks that may run on the same cores divide those between them.
void share_threads(const Ranks& ranks) {
  cpu_set_t own{};
  sched_getaffinity(0, sizeof own, &own);
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  std::string place(sizeof own, '\0');
  std::memcpy(place.data(), &own, sizeof own);
  place += host.data();

  int sharers = 0;
  cpu_set_t used{};
  for (const std::string& other : ranks.all_gather(place)) {
    if (other.substr(sizeof own) != host.data()) continue;
    cpu_set_t cores{};
    std::memcpy(&cores, other.data(), sizeof cores);
    CPU_OR(&used, &used, &cores);
    CPU_AND(&cores, &cores, &own);
    sharers += CPU_COUNT(&cores) > 0 ? 1 : 0;
  }
  set_num_threads(0);
  int threads = num_threads() / std::clamp(sharers, 1, ranks.local_size());
  if (const auto quota = ControlGroupLimits::read().cpus) {
    threads = std::min(threads, static_cast<int>(*quota) / ranks.local_size());
  }
  set_num_threads(std::max(threads, 1));

  const auto online = sysconf(_SC_NPROCESSORS_ONLN);
  if (ranks.is_first() && 2 * std::int64_t{CPU_COUNT(&used)} < online) {
    std::cerr << fmt::format(
        "nearhop: note: the ranks on {} are bound to {} of its {} processors; for more, use mpirun "
        "--bind-to none, or srun --cpus-per-task\n",
        host.data(), CPU_COUNT(&used), online);
  }
}

}  // namespace

void say_last_words(std::string_view line) {
  static std::atomic_flag has_spoken;
  if (has_spoken.test_and_set()) return;
  [[maybe_unused]] const auto written = write(STDERR_FILENO, line.data(), line.size());
}

Launch launch() {
  // mpirun comes first, since inside Slurm it starts its own daemons with srun. An sbatch script is
  // no step, and so has SLURM_NTASKS but not the last of these.
  constexpr std::array kSizesAndRanks{std::pair("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"),
                                      std::pair("PMI_SIZE", "PMI_RANK"),
                                      std::pair("SLURM_STEP_NUM_TASKS", "SLURM_PROCID")};
  Launch found;
  if (number_in("NEARHOP_ALONE").value_or(0) != 0) return found;
  for (const auto& [size_variable, rank_variable] : kSizesAndRanks) {
    if (const auto size = number_in(size_variable)) {
      found.size = std::max(*size, 1);
      found.rank = number_in(rank_variable).value_or(0);
      found.patience_seconds = number_in("NEARHOP_RANK_TIMEOUT").value_or(found.patience_seconds);
      break;
    }
  }
  return found;
}

const Ranks& world() { return is_joined ? *network : alone(); }

void join_job() {
  const Launch expected = launch();
  if (expected.size == 1) return;
  require(network == nullptr, "join_job", "a process can join a job only once");
  network = Network::join(expected).release();
  is_joined = true;
  for (const int number : {SIGINT, SIGTERM}) std::signal(number, explain_signal);
  share_threads(*network);
}

void leave_job() {
  if (!is_joined) return;
  network->leave();
  is_joined = false;
}

void abort_job(int status, std::string_view message) {
  if (is_joined) network->abort(status, message);
  say_last_words(fmt::format("nearhop: error: {}\n", message));
  std::_Exit(status);
}

}  // namespace nearhop
