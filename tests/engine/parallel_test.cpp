#include <cfenv>
#include <chrono>
#include <map>
#include <thread>

#include "support/expect.h"

namespace nearhop::test {
namespace {

TEST(Parallel, VisitsEachIndexOnce) {
  for (const int count : {1, 2, 7}) {
    const Threads threads(count);
    Ints visits(100'003);
    parallel_each(std::ssize(visits), 100, [&](std::int64_t i) { ++visits[i]; });
    EXPECT_THAT(visits, ::testing::Each(1));
  }
}

TEST(Parallel, RunsAsManyThreadsAsAskedFor) {
  const Threads threads(7);
  std::atomic<int> arrived = 0;
  std::atomic<int> saw_all = 0;
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(20);
  run_workers(100, [&](TaskQueue& /*queue*/) {
    ++arrived;
    while (arrived < 7 && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
    if (arrived == 7) ++saw_all;
  });
  EXPECT_EQ(saw_all, 7);
}

TEST(Parallel, EveryThreadComputesInTheCallersFloatingPointMode) {
  const Threads threads(2);
  parallel_for(100, 1, [](std::int64_t /*begin*/, std::int64_t /*end*/) {});
  std::vector<int> modes(10'000);
  std::fesetround(FE_UPWARD);
  parallel_for(10'000, 1,
               [&](std::int64_t i, std::int64_t /*end*/) { modes[i] = std::fegetround(); });
  std::fesetround(FE_TONEAREST);
  EXPECT_THAT(modes, ::testing::Each(FE_UPWARD));
}

TEST(Parallel, FindsTheLowestMatch) {
  EXPECT_EQ(find_first(1'000'000, [](std::int64_t i) { return i % 70'001 == 70'000; }), 70'000);
  EXPECT_FALSE(find_first(1'000'000, [](std::int64_t i) { return i < 0; }));
}

TEST(Parallel, PassesExceptionsToTheCaller) {
  const auto throws_late = [](std::int64_t begin, std::int64_t /*end*/) {
    if (begin == 900) throw FileError("from a worker");
  };
  EXPECT_THAT([&] { parallel_for(1000, 1, throws_late); }, refuses<FileError>("from a worker"));
  EXPECT_THAT([] { set_num_threads(-1); }, refuses("found -1"));
}

#ifdef NEARHOP_CHECKS_RACES
TEST(Parallel, ARaceBetweenTwoShortTasksFailsTheRun) {
  ::testing::GTEST_FLAG(death_test_style) = "threadsafe";
  const auto race = [] {
    std::int64_t total = 0;
    parallel_for(4, 1, [&](std::int64_t begin, std::int64_t /*end*/) { total += begin; });
    std::exit(0);
  };
  EXPECT_DEATH(race(), "ThreadSanitizer: data race");
}
#endif

TEST(Random, ASeedRepeatsItsDraws) {
  manual_seed(5);
  const Tensor first = random_uniform({{100'000}}, -1, 1);
  const RandomState between = random_state();
  const Tensor second = random_uniform({{100'000}}, -1, 1);
  EXPECT_FALSE(same_bits(first, second));
  const Threads threads(7);
  set_random_state(between);
  EXPECT_TRUE(same_bits(random_uniform({{100'000}}, -1, 1), second));
  manual_seed(5);
  EXPECT_TRUE(same_bits(random_uniform({{100'000}}, -1, 1), first));
}

TEST(Random, HasTheRightMoments) {
  constexpr std::int64_t kCount = 400'000;
  const auto moments = [](const Tensor& x) {
    return Values{sum(x).item() / kCount, sum(mul(x, x)).item() / kCount};
  };
  EXPECT_TRUE(close(moments(random_normal({{kCount}}, RandomKey(1))), {0, 1}, 0.01));
  EXPECT_TRUE(
      close(moments(random_uniform({{kCount}}, 0, 1, RandomKey(2))), {0.5, 1.0 / 3}, 0.003));
}

TEST(Random, PermutationsAreUniform) {
  std::map<Ints, int> counts;
  for (std::uint64_t seed = 0; seed < 6000; ++seed)
    ++counts[ints(random_permutation(3, RandomKey(seed)))];
  EXPECT_EQ(counts.size(), 6);
  for (const auto& [order, count] : counts) EXPECT_NEAR(count, 1000, 120);
}

TEST(HostThreads, DoAllTheWorkEvenIfTheyAreFewerAndPassErrorsOn) {
  struct OneThread final : HostThreads {
    void run(const std::function<void(int)>& work) const override {
      ++loops;
      work(0);
    }
    mutable int loops = 0;
  };
  const Threads threads(4);
  const OneThread host;
  const HostThreadsScope scope(&host);
  const auto length = [](std::int64_t begin, std::int64_t end) { return end - begin; };
  EXPECT_EQ(parallel_reduce(1000, 7, std::int64_t{0}, length), 1000);
  EXPECT_THAT([] { parallel_for(1000, 7, [](auto, auto) { throw InvalidArgument("inside"); }); },
              refuses("inside"));
  EXPECT_EQ(host.loops, 2);
}

}  // namespace
}  // namespace nearhop::test
