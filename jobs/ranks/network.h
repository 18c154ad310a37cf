// Internal: all that is asked of MPI. mpi.cpp provides it, or else no_mpi.cpp, which refuses.
#pragma once

#include <nearhop/jobs/ranks/job.h>

#include <chrono>
#include <memory>

namespace nearhop {

/// How long a failing rank leaves the first one to end the job.
inline constexpr std::chrono::seconds kGrace{5};

class Network : public Ranks {
 public:
  /// Initialises MPI, which a process can do once. Throws unless it finds the ranks of `expected`.
  static std::unique_ptr<Network> join(const Launch& expected);

  /// Collective. Nothing else may be called afterwards.
  virtual void leave() = 0;
  /// As abort_job().
  [[noreturn]] virtual void abort(int status, std::string_view message) = 0;
};

/// Prints why the job ends, unless this process has said so already. Safe in a signal handler.
void say_last_words(std::string_view line);

}  // namespace nearhop
