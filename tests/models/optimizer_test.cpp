#include "support/harness.h"

namespace nearhop::test {
namespace {

// Takes five steps down sum(p^3) / 8 from p = 1, -2, 0.25, repeated to fill several tasks.
template <class Kind, class Options>
void expect_steps(const Options& options, const Values& expected) {
  const auto repeated = [](const Values& three) {
    Values all;
    for (int i = 0; i < 7001; ++i) all.insert(all.end(), three.begin(), three.end());
    return all;
  };
  for_each_target([&] {
    for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
      const Tensor p = leaf(vector_of(repeated({1, -2, 0.25}), dtype));
      Kind optimizer({p}, options);
      for (int step = 0; step < 5; ++step) {
        optimizer.zero_grad();
        mul(sum(mul(mul(p, p), p)), 0.125).backward();
        optimizer.step();
      }
      EXPECT_TRUE(close(values(p), repeated(expected), dtype == DType::kFloat32 ? 1e-6 : 1e-10));
    }
  });
}

// The expected values are those of torch.optim 2.14 in float64.
TEST(Adam, MatchesPyTorch) {
  expect_steps<Adam>(AdamOptions{.lr = 0.1, .weight_decay = 0.05},
                     {0.5181481478, -2.502232424, -0.1305970433});
  expect_steps<Adam>(AdamOptions{.beta1 = 0.5, .beta2 = 0.7, .eps = 0.1},
                     {0.996055689, -2.0046888128, 0.2490524486});
  expect_steps<AdamW>(AdamOptions{.lr = 0.1}, {0.5162481479, -2.4912300236, -0.1226272275});
}

TEST(SGD, MatchesPyTorch) {
  expect_steps<SGD>(SGDOptions{.lr = 0.1}, {0.8373261522, -3.0516923143, 0.2387066973});
  expect_steps<SGD>(SGDOptions{.lr = 0.1, .momentum = 0.9, .weight_decay = 0.05},
                    {0.5307237794, -4.7338949141, 0.2052817506});
  expect_steps<SGD>(SGDOptions{.lr = 0.1, .momentum = 0.9, .nesterov = true},
                    {0.518933465, -7.59158242, 0.2133712462});
}

TEST(Optimizer, StepsASharedParameterOnceAndAnUnusedOneNever) {
  const Tensor shared = leaf(vector_of({1}));
  const Tensor unused = leaf(vector_of({1}));
  SGD sgd({shared, unused, shared}, {.weight_decay = 1});
  sgd.set_lr(0.25);
  sum(shared).backward();
  sgd.step();
  EXPECT_EQ(shared.item(), 0.5);
  EXPECT_EQ(unused.item(), 1);
}

TEST(Optimizer, RefusesSettingsThatCannotWork) {
  EXPECT_THAT([] { Adam({}, {.lr = -1}); }, refuses("lr must be"));
  EXPECT_THAT([] { Adam({}, {.beta2 = 1}); }, refuses("beta"));
  EXPECT_THAT([] { SGD({}, {.nesterov = true}); }, refuses("momentum"));
  EXPECT_THAT([] { SGD({mul(leaf(vector_of({1})), 2)}); }, refuses("never get a gradient"));
}

}  // namespace
}  // namespace nearhop::test
