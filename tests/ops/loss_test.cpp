#include <cmath>
#include <numbers>

#include "support/harness.h"
#include "support/reference.h"

namespace nearhop::test {
namespace {

TEST(CrossEntropy, MatchesReference) {
  constexpr std::int64_t kRows = 300;
  for (const std::int64_t classes : {1, 7, 16, 33, 257}) {
    Ints labels;
    Ints counted;
    std::vector<bool> mask;
    for (std::int64_t row = 0; row < kRows; ++row) {
      labels.push_back(RandomKey(0).below(row, classes + 1) - 1);
      mask.push_back(row % 3 != 1);
      counted.push_back(mask.back() ? labels.back() : kNoLabel);
    }
    check_op(
        {.shapes = {{kRows, classes}},
         .run =
             [&](const auto& in) {
               return cross_entropy(in[0], tensor_of(labels), tensor_of(mask));
             },
         .reference =
             [&](const auto& in) { return Values{reference::cross_entropy(in[0], counted)}; }});
  }
}

TEST(CrossEntropy, IsStableAtExtremeLogits) {
  const auto expect = [](Values row, double loss, Values grad) {
    // Few classes and many take different loops.
    for (const int classes : {2, 19}) {
      row.resize(classes, -kInf);
      grad.resize(classes, std::isnan(loss) ? kNan : 0);
      const Tensor logits = leaf(matrix_of(row, classes));
      const Tensor result = cross_entropy(logits, tensor_of<std::int32_t>({1}));
      result.backward();
      EXPECT_TRUE(close(values(result), {loss}));
      EXPECT_TRUE(close(values(logits.grad()), grad));
    }
  };
  for_each_target([&] {
    expect({1000, 1000}, std::numbers::ln2, {0.5, -0.5});
    expect({-1000, -1000}, std::numbers::ln2, {0.5, -0.5});
    expect({1000, -1000}, 2000, {1, -1});
    expect({-kInf, 3}, 0, {0, 0});
    expect({-kInf, -kInf}, kInf, {0, -1});
    expect({kNan, 3}, kNan, {kNan, kNan});
    expect({3, kNan}, kNan, {kNan, kNan});
  });
}

TEST(CrossEntropy, IgnoresWhateverIsInRowsThatDoNotCount) {
  const Tensor logits = leaf(matrix_of({kNan, kInf, 0, 0}, 2));
  cross_entropy(logits, tensor_of(Ints{99, 0}), tensor_of<bool>({false, true})).backward();
  EXPECT_EQ(values(logits.grad()), (Values{0, 0, -0.5, 0.5}));
}

TEST(CrossEntropy, NamesWhatIsWrong) {
  const Tensor logits = matrix_of({1, 2, 3, 4}, 2);
  const auto with_labels = [&](const Ints& labels) {
    return [=] { cross_entropy(logits, tensor_of(labels)); };
  };
  EXPECT_THAT(with_labels({0, 2}), refuses("labels[1] is 2; expected a class below 2"));
  EXPECT_THAT(with_labels({-2, 0}), refuses("labels[0] is -2"));
  EXPECT_THAT(with_labels({-1, -1}), refuses("none of the 2 rows"));
  EXPECT_THAT(with_labels({0}), refuses("labels must be int64[2], found int64[1]"));
  EXPECT_THAT([&] { cross_entropy(logits, tensor_of(Ints{0, 1}), tensor_of(Ints{0, 1})); },
              refuses("mask must be bool[2]"));
}

TEST(Accuracy, CountsTheFirstLargestLogitAndNeverNan) {
  const Tensor logits = matrix_of({1, 2, 5, 5, 5, 5, kNan, 1, kNan, 1, 9, 0}, 2);
  for_each_target(
      [&] { EXPECT_DOUBLE_EQ(accuracy(logits, tensor_of(Ints{1, 0, 1, 0, 1, kNoLabel})), 0.4); });
}

}  // namespace
}  // namespace nearhop::test
