#include <nearhop/jobs/shares.h>

#include <cmath>
#include <numeric>
#include <thread>

#include "ranks/on_ranks.h"
#include "support/harness.h"

namespace nearhop::test {
namespace {

TEST(OnRanks, ASumHasTheBitsOfAddingInTheOrderOfTheRanks) {
  on_ranks([](const Ranks& ranks) {
    // Fewer values than ranks leave some with no piece to add.
    for (const std::int64_t rows : {0, 1, 1001}) {
      Tensor expected = random_input({rows, 1}, 0);
      for (int rank = 1; rank < ranks.size(); ++rank) {
        expected = add(expected, random_input({rows, 1}, rank));
      }
      EXPECT_TRUE(same_bits(ranks.all_reduce(random_input({rows, 1}, ranks.rank())), expected));
    }
  });
}

TEST(OnRanks, ExtremesKeepEveryBitAndNan) {
  on_ranks([](const Ranks& ranks) {
    constexpr std::int64_t kLarge = std::int64_t{1} << 60;
    EXPECT_EQ(ranks.all_reduce(kLarge + ranks.rank(), AllReduce::kMax), kLarge + ranks.size() - 1);
    EXPECT_EQ(ranks.all_reduce(-1.0 * ranks.rank(), AllReduce::kMin), 1 - ranks.size());
    EXPECT_TRUE(
        std::isnan(ranks.all_reduce(ranks.rank() == ranks.size() / 2 ? kNan : 1, AllReduce::kMax)));
  });
}

TEST(OnRanks, AParameterHasAGradientIfAnyRankReachesIt) {
  on_ranks([](const Ranks& ranks) {
    const std::vector parameters{leaf(vector_of({1})), leaf(vector_of({1})), leaf(vector_of({1}))};
    const auto step = [&] {
      for (Tensor parameter : parameters) parameter.zero_grad();
      const Tensor loss = sum(ranks.is_first() ? add(parameters[0], parameters[2]) : parameters[0]);
      loss.backward();
      return sum_gradients(ranks, parameters, loss.detach());
    };
    Plan plan(step, {.hoist = false});
    for (const bool is_planned : {false, true, true}) {
      EXPECT_EQ((is_planned ? plan.run().front() : step()).item(), ranks.size() + 1);
      EXPECT_EQ(parameters[0].grad().item(), ranks.size());
      EXPECT_FALSE(parameters[1].grad().defined());
      EXPECT_EQ(parameters[2].grad().item(), 1);
    }
  });
}

TEST(OnRanks, ShapesAndTypesTravelWithTheValues) {
  on_ranks([](const Ranks& ranks) {
    const auto of = [](int from, int to) {
      return from == 1 && to == 0 ? Tensor() : full({{from, 2, to + 1}, DType::kInt32}, from - to);
    };
    const auto expect_from = [&](const Tensor& found, int from, int to) {
      ASSERT_EQ(found.defined(), of(from, to).defined());
      if (found.defined()) {
        EXPECT_TRUE(same_bits(found, of(from, to).to(Device{})));
      }
    };
    const int last = ranks.size() - 1;
    expect_from(ranks.broadcast(of(ranks.rank(), 0), last), last, 0);
    EXPECT_EQ(ranks.broadcast(std::string(ranks.rank(), 'a'), last), std::string(last, 'a'));

    std::vector<Tensor> outgoing(ranks.size());
    for (int to = 0; to <= last; ++to) outgoing[to] = of(ranks.rank(), to);
    const auto received = ranks.all_to_all(outgoing);
    const auto gathered = ranks.gather(outgoing[last], last);
    const auto texts = ranks.all_gather(std::string(ranks.rank(), '\0'));
    EXPECT_EQ(std::ssize(gathered), ranks.rank() == last ? ranks.size() : 0);
    for (int from = 0; from <= last; ++from) {
      expect_from(received[from], from, ranks.rank());
      if (!gathered.empty()) expect_from(gathered[from], from, last);
      EXPECT_EQ(texts[from], std::string(from, '\0'));
    }
  });
}

TEST(OnRanks, ALongMessageArrivesWholeOnTheCpu) {
  if (world().size() == 1) GTEST_SKIP() << "only MPI's messages are cut into pieces";
  const Ranks& ranks = world();
  std::vector<std::int32_t> numbers((5 << 20) + 3);
  std::iota(numbers.begin(), numbers.end(), 0);
  if (ranks.rank() == 0) ranks.send(1, Tensor::of(numbers));
  const Tensor told = ranks.broadcast(ranks.rank() == 1 ? ranks.receive(0) : Tensor(), 1);
  EXPECT_TRUE(told.to_vector<std::int32_t>() == numbers);
}

TEST(OnRanks, AMessageArrivesWhileItsReceiverIsBusyOnTheCpu) {
  if (world().size() == 1) GTEST_SKIP() << "only MPI has to be kept moving";
  const Ranks& ranks = world();
  const TemporaryFolder folder;
  const std::filesystem::path has_left = ranks.broadcast((folder.path() / "has left").string());
  const std::vector<Parcel> parcel{{1 - ranks.rank(), zeros({{2 << 20}})}};
  const auto transfer = ranks.start(ranks.rank() == 0 ? parcel : std::vector<Parcel>(),
                                    ranks.rank() == 1 ? parcel : std::vector<Parcel>());
  if (ranks.rank() == 1) {
    for (int nap = 0; nap < 3000 && !exists(has_left); ++nap) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    EXPECT_TRUE(exists(has_left));
  }
  transfer->wait();
  if (ranks.is_first()) create_directory(has_left);
  ranks.barrier();
}

TEST(OnRanks, EachRankOfAMachineTakesAnotherGpu) {
  on_ranks([](const Ranks& ranks) {
    const std::string name = to_string(device());
    EXPECT_EQ(ranks.device(name), device());
    const auto count = std::ranges::count(devices(), device().type, &Device::type);
    EXPECT_EQ(ranks.device(name.substr(0, name.find(':'))).index, ranks.local_rank() % count);
  });
}

}  // namespace
}  // namespace nearhop::test
