// Runs a test's body as the ranks of a job: under mpirun as its processes, and otherwise as
// threads.
#pragma once

#include <nearhop/jobs/ranks/ranks.h>

#include <functional>

namespace nearhop::test {

/// Without mpirun, once each with one to four threads.
void on_ranks(const std::function<void(const Ranks&)>& body);

}  // namespace nearhop::test
