#include <cmath>

#include "support/harness.h"

namespace nearhop::test {
namespace {

using Loss = Tensor (*)(const Tensor&, const Tensor&, const Tensor&);

void check_loss(Loss loss, double (*reference)(double, double)) {
  for (const Shape& shape : {Shape{5}, Shape{on_gpu() ? 90 : 700, 7}}) {
    Values targets;
    std::vector<bool> mask;
    for (std::int64_t i = 0; i < shape.numel(); ++i) {
      targets.push_back(i % 5 == 3 ? kNan : static_cast<double>(i % 3) / 2);
    }
    mask.resize(shape.rows());
    for (std::int64_t row = 0; row < shape.rows(); ++row) mask[row] = row % 4 != 1;
    for (const bool is_masked : {false, true}) {
      check_op({.shapes = {shape},
                .run =
                    [&](const auto& in) {
                      return loss(in[0], matrix_of(targets, shape.cols()),
                                  is_masked ? tensor_of(mask) : Tensor());
                    },
                .reference =
                    [&](const auto& in) {
                      double total = 0;
                      double count = 0;
                      for (std::int64_t i = 0; i < shape.numel(); ++i) {
                        if (std::isnan(targets[i]) || (is_masked && !mask[i / shape.cols()]))
                          continue;
                        total += reference(in[0][i], targets[i]);
                        ++count;
                      }
                      return Values{total / count};
                    }});
    }
  }
}

double log_sigmoid(double x) { return -std::log(1 + std::exp(-x)); }

TEST(BinaryCrossEntropy, MatchesReference) {
  check_loss(binary_cross_entropy_with_logits,
             [](double x, double t) { return -t * log_sigmoid(x) - (1 - t) * log_sigmoid(-x); });
}

TEST(MseLoss, MatchesReference) {
  check_loss(mse_loss, [](double x, double t) { return (x - t) * (x - t); });
}

TEST(BprLoss, MatchesReference) {
  check_op({.shapes = {{20}, {20}, {6, 3}},
            .run = [](const auto& in) { return bpr_loss(in[0], in[1], in[2], 0.5); },
            .reference =
                [](const auto& in) {
                  double total = 0;
                  for (int i = 0; i < 20; ++i) total -= log_sigmoid(in[0][i] - in[1][i]);
                  for (const double parameter : in[2]) total += 0.5 * parameter * parameter;
                  return Values{total / 20};
                }});
}

TEST(BinaryCrossEntropy, IsStableAtExtremeLogits) {
  for_each_target([] {
    const Tensor logits = leaf(vector_of({1000, -1000, 1000, -1000}));
    const Tensor loss = binary_cross_entropy_with_logits(logits, tensor_of(Ints{1, 0, 0, 1}));
    loss.backward();
    EXPECT_EQ(loss.item(), 500);
    EXPECT_EQ(values(logits.grad()), (Values{0, 0, 0.25, -0.25}));
    EXPECT_TRUE(
        std::isnan(binary_cross_entropy_with_logits(vector_of({kNan}), vector_of({1})).item()));
  });
}

TEST(BinaryCrossEntropy, KeepsTheDigitsOfASmallLoss) {
  for_each_target([] {
    for (int step = 0; step < 80; ++step) {
      const Tensor logit = vector_of({80 * std::exp2(-step / 8.0)});
      const double expected = std::log1p(std::exp(-logit.item()));
      const double found = binary_cross_entropy_with_logits(logit, vector_of({1})).item();
      ASSERT_NEAR(found, expected, 1e-6 * expected) << logit.item();
    }
  });
}

TEST(MseLoss, IsZeroWhereNothingCounts) {
  for_each_target([] {
    const Tensor predictions = leaf(vector_of({kInf, kNan}));
    const Tensor loss = mse_loss(predictions, vector_of({kNan, 1}), tensor_of<bool>({true, false}));
    loss.backward();
    EXPECT_EQ(loss.item(), 0);
    EXPECT_EQ(values(predictions.grad()), (Values{0, 0}));
    EXPECT_EQ(mse_loss(zeros({{0}}), zeros({{0}})).item(), 0);
  });
}

TEST(PointwiseLosses, NameWhatIsWrong) {
  const Tensor x = zeros({{3, 2}});
  EXPECT_THAT([&] { mse_loss(x, zeros({{3}})); }, refuses("predictions' shape [3, 2], found [3]"));
  EXPECT_THAT([&] { mse_loss(x, x, zeros({{3}})); }, refuses("mask must be bool[3]"));
  EXPECT_THAT([&] { mse_loss(x, leaf(x.clone())); }, refuses("targets are constants"));
  EXPECT_THAT([&] { bpr_loss(x, zeros({{3}})); }, refuses("negative must be float32[3, 2]"));
  EXPECT_THAT([&] { bpr_loss(x, x, {}, 0.1); }, refuses("parameters is missing"));
}

}  // namespace
}  // namespace nearhop::test
