// nearhop_tests [--device=NAME] runs the same cases on the CPU or on a GPU. Those named OnRanks
// also run under mpirun.
#include <nearhop/jobs/ranks/job.h>

#include <iostream>
#include <string_view>

#include "support/expect.h"

namespace nearhop::test {
namespace {

constexpr int kSkipped = 77;

// Tests of what only the CPU does.
constexpr std::string_view kCpuOnly =
    "Allocator.*:AtomicFile.*:Communities.*:ControlGroups.*:DatasetFile.*:Generator.*:"
    "HostThreads.*:Locality.*:Memo.*:PagePool.*:Parallel.*:PprDiffusion.*:Random.*:RowSchedule.*:"
    "Scaling.*:Shape.*:Split.*:Train.*:Traversal.*:*OnTheCpu*";
constexpr std::string_view kGpuOnly = "Gpu*";

Device chosen;

void leave_out(std::string_view patterns) {
  std::string& filter = ::testing::GTEST_FLAG(filter);
  filter.append(filter.find('-') == std::string::npos ? "-" : ":").append(patterns);
}

}  // namespace

Device device() { return chosen; }

}  // namespace nearhop::test

int main(int argc, char** argv) try {
  using namespace nearhop;
  ::testing::InitGoogleMock(&argc, argv);
  constexpr std::string_view kFlag = "--device=";
  for (const std::string_view argument : std::span(argv + 1, argc - 1)) {
    if (argument.starts_with(kFlag)) test::chosen = Device::parse(argument.substr(kFlag.size()));
  }
  if (!::testing::GTEST_FLAG(list_tests)) {
    require_available(test::chosen);
    test::leave_out(test::chosen.is_cpu() ? test::kGpuOnly : test::kCpuOnly);
  }
  join_job();
  const int status = RUN_ALL_TESTS();
  leave_job();
  return status;
} catch (const nearhop::InvalidArgument& error) {
  std::cerr << "Skipped: " << error.what() << '\n';
  return nearhop::test::kSkipped;
}
