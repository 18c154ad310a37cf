#include <nearhop/engine/machine.h>
#include <nearhop/engine/page_pool.h>

#include <fstream>
#include <map>

#include "support/expect.h"

namespace nearhop::test {
namespace {

constexpr std::int64_t kPage = PagePool::kHugePage;

TEST(PagePool, SplitsAndMergesRanges) {
  PagePool pool(kPage);
  auto* const whole = static_cast<std::byte*>(pool.map(4 * kPage));
  EXPECT_EQ(reinterpret_cast<std::intptr_t>(whole) % kPage, 0);
  pool.give_back(whole, 4 * kPage);
  EXPECT_EQ(pool.reuse(kPage + 1), whole);
  EXPECT_EQ(pool.reuse(2 * kPage), whole + 2 * kPage);
  EXPECT_EQ(pool.reuse(1), nullptr);
  pool.give_back(whole, kPage + 1);
  pool.give_back(whole + 2 * kPage, 2 * kPage);
  EXPECT_EQ(pool.reuse(4 * kPage), whole);
  pool.give_back(whole, 4 * kPage);
  pool.release();
  EXPECT_EQ(pool.cached_bytes(), 0);
}

TEST(PagePool, GrowingRequestsDoNotPileUp) {
  PagePool pool(kPage);
  for (std::int64_t pages = 1; pages <= 40; ++pages)
    pool.give_back(pool.map(pages * kPage), pages * kPage);
  EXPECT_LE(pool.cached_bytes(), 45 * kPage);
}

TEST(PagePool, NeverHandsOutTheSameBytesTwice) {
  PagePool pool(4096);
  std::map<std::byte*, std::int64_t> live;
  const RandomKey key(1);
  for (std::int64_t step = 0; step < 3000; ++step) {
    if (live.size() > 20) {
      const auto block = std::next(live.begin(), key.fork(step).below(0, std::ssize(live)));
      pool.give_back(block->first, block->second);
      live.erase(block);
    }
    const std::int64_t bytes = 1 + key.fork(step).below(1, 3 * kPage);
    void* const cached = pool.reuse(bytes);
    const auto [block, is_new] =
        live.emplace(static_cast<std::byte*>(cached != nullptr ? cached : pool.map(bytes)), bytes);
    ASSERT_TRUE(is_new);
    block->first[0] = block->first[bytes - 1] = std::byte{1};
    if (block != live.begin()) {
      ASSERT_LE(std::prev(block)->first + std::prev(block)->second, block->first);
    }
    if (std::next(block) != live.end()) {
      ASSERT_LE(block->first + bytes, std::next(block)->first);
    }
  }
  for (const auto& [pointer, bytes] : live) pool.give_back(pointer, bytes);
}

TEST(Allocator, CountsWhatIsInUse) {
  const std::int64_t before = memory_use().used_bytes;
  {
    const Buffer<float> buffer(1 << 20);
    EXPECT_EQ(reinterpret_cast<std::intptr_t>(buffer.data()) % kCacheLine, 0);
    EXPECT_EQ(memory_use().used_bytes - before, 4 << 20);
  }
  EXPECT_EQ(memory_use().used_bytes, before);
  EXPECT_GE(memory_use().peak_bytes - before, 4 << 20);
}

TEST(Allocator, SmallBlocksAreAlignedAndApart) {
  std::vector<Buffer<std::uint8_t>> blocks;
  for (int size = 1; size < 256; ++size) {
    const auto& block = blocks.emplace_back(size);
    EXPECT_EQ(reinterpret_cast<std::intptr_t>(block.data()) % kCacheLine, 0);
    std::ranges::fill(block, size);
  }
  for (const auto& block : blocks) EXPECT_EQ(std::ranges::count(block, block.size()), block.size());
}

TEST(Allocator, RefusesMoreThanTheMachineHasAndCarriesOn) {
  EXPECT_THAT([] { Tensor::empty({{1L << 40}}); }, refuses<OutOfMemory>("needs 4.0 TiB"));
  EXPECT_THAT([] { Buffer<char>(memory_limit() + 1); }, refuses<OutOfMemory>("is available"));
  EXPECT_THAT([] { require_memory("this job", 1e30); }, refuses<OutOfMemory>("this job needs"));
  EXPECT_EQ(sum(Tensor::full({{1 << 20}}, 1)).item(), 1 << 20);
}

ControlGroupLimits limits_from(const std::map<std::string, std::string>& files) {
  const TemporaryFolder root;
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories((root.path() / name).parent_path());
    std::ofstream(root.path() / name) << text;
  }
  return ControlGroupLimits::read(root.path());
}

TEST(ControlGroups, Version2TakesTheTightestAncestor) {
  const auto limits = limits_from({{"proc/self/cgroup", "0::/pod/job\n"},
                                   {"sys/fs/cgroup/pod/cpu.max", "250000 100000\n"},
                                   {"sys/fs/cgroup/pod/memory.max", "max\n"},
                                   {"sys/fs/cgroup/pod/job/cpu.max", "max 100000\n"},
                                   {"sys/fs/cgroup/pod/job/memory.max", "4096\n"}});
  EXPECT_EQ(limits.cpus, 2.5);
  EXPECT_EQ(limits.memory_bytes, 4096);
}

TEST(ControlGroups, Version1IsReadAtTheRootOfAContainer) {
  const auto limits =
      limits_from({{"proc/self/cgroup", "4:memory:/docker/a\n3:cpu,cpuacct:/docker/a\n"},
                   {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n"},
                   {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n"},
                   {"sys/fs/cgroup/memory/memory.limit_in_bytes", "8192\n"}});
  EXPECT_EQ(limits.cpus, 0.5);
  EXPECT_EQ(limits.memory_bytes, 8192);
}

TEST(ControlGroups, NoQuotaIsNoLimit) {
  EXPECT_FALSE(limits_from({}).cpus);
  EXPECT_FALSE(limits_from({{"proc/self/cgroup", "1:cpu:/\n"},
                            {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n"},
                            {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"}})
                   .cpus);
}

}  // namespace
}  // namespace nearhop::test
