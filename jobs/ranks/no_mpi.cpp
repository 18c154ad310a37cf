#include <nearhop/engine/check.h>
#include <nearhop/jobs/ranks/network.h>

#include <thread>

namespace nearhop {

bool has_mpi() { return false; }

std::unique_ptr<Network> Network::join(const Launch& expected) {
  // The first rank's refusal has the launcher end the others, so that it is said once.
  if (expected.rank > 0) std::this_thread::sleep_for(kGrace);
  throw InvalidArgument(fmt::format(
      "started as one of {} ranks, but built without MPI, so each would overwrite the others' "
      "output; build with -DNEARHOP_MPI=ON, or set NEARHOP_ALONE=1 if their work is separate",
      expected.size));
}

}  // namespace nearhop
