#include <nearhop/engine/interrupt.h>
#include <nearhop/graph/memo.h>
#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "support/expect.h"

namespace nearhop::test {
namespace {

// An identity that asks for a stop whenever `interrupt` is set, in eager and in planned runs.
class Trigger final : public Op {
 public:
  explicit Trigger(Interrupt* const& interrupt) : interrupt_(interrupt) {}
  std::string_view name() const override { return "trigger"; }
  std::vector<TensorSpec> infer(Inputs inputs) const override { return {inputs[0].spec()}; }
  void run_cpu(const Context& /*context*/, Inputs inputs, Outputs outputs) const override {
    std::copy_n(inputs[0].data<float>(), inputs[0].numel(), outputs[0].mutable_data<float>());
    if (interrupt_ != nullptr) interrupt_->request();
  }
  void backward(Backward& pass) const override { pass.add_grad(0, pass.take_grad(0)); }

 private:
  Interrupt* const& interrupt_;
};

TEST(InterruptOnTheCpu, StopsALoopBetweenTasksAndLeavesOtherThreadsAlone) {
  for (const int count : {1, 3}) {
    const Threads threads(count);
    Interrupt interrupt;
    const InterruptScope scope(&interrupt);
    std::atomic<int> late = 0;
    std::atomic<bool> is_sent = false;
    const auto loop = [&] {
      parallel_for(1000, 1, [&](std::int64_t task, std::int64_t /*end*/) {
        late += static_cast<int>(is_sent.load());
        if (task != 10) return;
        interrupt.request();
        is_sent = true;
      });
    };
    EXPECT_THROW(loop(), Interrupted);
    EXPECT_LT(late, count);
    EXPECT_THROW(check_interrupt(), Interrupted);
    late = 0;
    std::thread(loop).join();
    EXPECT_EQ(late, 1000);
  }
}

TEST(InterruptOnTheCpu, CallsBackOnceAndOnlyWhereTheEngineCanBeUsed) {
  static int calls = 0;
  Interrupt interrupt;
  const InterruptScope scope(&interrupt);
  interrupt.call_soon([] { ++calls; });
  Memo().get("value", [] {
    check_interrupt();
    return 1;
  });
  EXPECT_EQ(calls, 0);
  check_interrupt();
  check_interrupt();
  EXPECT_EQ(std::exchange(calls, 0), 1);
}

TEST(InterruptOnTheCpu, ATrainingStepIsTakenWhollyOrNotAtAll) {
  enum class Stop : std::uint8_t { kNever, kBeforeTheUpdate, kInTheUpdate };
  const auto train = [](bool is_planned, Stop stop) {
    Interrupt interrupt;
    Interrupt* in_forward = nullptr;
    Interrupt* in_update = nullptr;
    const std::vector parameters{leaf(vector_of({1, 2})), leaf(vector_of({3, 5}))};
    Adam first({parameters[0]}, {.lr = 0.1});
    Adam second({parameters[1]}, {.lr = 0.1});
    const auto step = [&] {
      first.zero_grad();
      second.zero_grad();
      const Tensor x = apply(std::make_shared<const Trigger>(in_forward), {parameters[0]})[0];
      sum(mul(mul(x, x), parameters[1])).backward();
      if (!is_planned && in_update != nullptr) in_update->request();
      first.step();
      Tensor moved = apply(std::make_shared<const Trigger>(in_update), {parameters[0].detach()})[0];
      second.step();
      return moved;
    };
    Plan plan(step);
    const auto run = [&] { is_planned ? plan.run().front() : step(); };
    run();
    {
      const InterruptScope scope(&interrupt);
      if (stop == Stop::kBeforeTheUpdate) {
        in_forward = &interrupt;
        EXPECT_THROW(run(), Interrupted);
        in_forward = nullptr;
        interrupt.reset();
      }
      if (stop == Stop::kInTheUpdate) in_update = &interrupt;
      run();
    }
    run();
    return values(concat({parameters[0].detach(), parameters[1].detach()}, 0));
  };
  const Values expected = train(false, Stop::kNever);
  for (const bool is_planned : {false, true}) {
    EXPECT_EQ(train(is_planned, Stop::kBeforeTheUpdate), expected);
    EXPECT_EQ(train(is_planned, Stop::kInTheUpdate), expected);
  }
}

TEST(ForkOnTheCpu, AChildFinishesABatchStreamWithoutItsThread) {
  const auto make = [](std::int64_t index) {
    MiniBatch batch;
    batch.index = index;
    return batch;
  };
  std::optional<BatchStream> stream(std::in_place, make, 0, 10, 2);
  ASSERT_TRUE(stream->next().has_value());
  // AddressSanitizer's own allocator is not safe from a thread that is busy at the fork.
  if (kIsSanitized) usleep(100'000);
  const pid_t child = fork();
  if (child == 0) {
    alarm(10);
    int total = 0;
    for (const MiniBatch& batch : *stream) total += static_cast<int>(batch.index);
    stream.reset();
    _exit(total);
  }
  int status = 0;
  waitpid(child, &status, 0);
  EXPECT_EQ(WEXITSTATUS(status), 45);
}

}  // namespace
}  // namespace nearhop::test
