// Joining and leaving a job of several processes, which mpirun or Slurm's srun has started.
#pragma once

#include <nearhop/jobs/ranks/ranks.h>

#include <string_view>

namespace nearhop {

/// What a launcher has told this process through its environment.
struct Launch {
  int size = 1;
  int rank = 0;
  /// A rank that is silent for longer ends the job. From NEARHOP_RANK_TIMEOUT; 0 is for ever.
  int patience_seconds = 300;
};

/// One rank if there is no launcher, or if NEARHOP_ALONE is 1. Does not touch MPI.
Launch launch();

/// Whether this build can join a job of several ranks.
bool has_mpi();

/// Makes world() the ranks of launch(), and gives each its share of its machine's threads. For one
/// rank it does nothing. Throws InvalidArgument for several in a build without MPI.
void join_job();

/// Waits for all ranks to get here. Then world() is this process alone again, for good.
void leave_job();

/// Ends all ranks of the job that was joined, with `status`, whatever they are doing. However many
/// ranks call it, one message is printed.
[[noreturn]] void abort_job(int status, std::string_view message);

}  // namespace nearhop
