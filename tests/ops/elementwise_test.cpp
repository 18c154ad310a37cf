#include <cmath>
#include <numeric>

#include "support/edge_reference.h"
#include "support/harness.h"

namespace nearhop::test {
namespace {

constexpr std::array kActivations{"none", "relu", "leaky_relu", "elu", "sigmoid", "tanh"};

Values mask_for(const Shape& shape, double probability) {
  return values(dropout(full({shape, DType::kFloat64}, 1), probability));
}

class EpilogueMatchesReference : public ::testing::TestWithParam<const char*> {};

TEST_P(EpilogueMatchesReference, WithAndWithoutBias) {
  using namespace reference;
  const Activation activation = parse_activation(GetParam());
  for (const Shape& shape :
       {Shape{5, 1}, Shape{9, 7}, Shape{203, 3}, Shape{37, 32}, Shape{140, 257}}) {
    for (const double p : {0.0, 0.3}) {
      check_op(
          {.shapes = {shape, shape, {shape.cols()}},
           .run =
               [&](const auto& in) { return apply_epilogue(in[0], {in[1], in[2], activation, p}); },
           .reference =
               [&](const auto& in) {
                 return mul(activate(add(add(in[0], in[1]), in[2]), activation),
                            mask_for(shape, p));
               }});
    }
    check_op({.shapes = {shape},
              .run =
                  [&](const auto& in) {
                    return apply_epilogue(in[0], {.activation = activation, .dropout = 0.5});
                  },
              .reference =
                  [&](const auto& in) {
                    return mul(activate(in[0], activation), mask_for(shape, 0.5));
                  }});
  }
}

TEST_P(EpilogueMatchesReference, AtExtremeValues) {
  const Activation activation = parse_activation(GetParam());
  for_each_target([&] {
    for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
      for (const double x : {kNan, kInf, -kInf, 1e30, -1e30, 100.0, -100.0, 1e-20, 0.0}) {
        EXPECT_TRUE(close(values(apply_epilogue(vector_of({x}, dtype), {.activation = activation})),
                          reference::activate({x}, activation), 1e-6))
            << x;
      }
    }
  });
}

TEST_P(EpilogueMatchesReference, ToAFewRoundingsHoweverSmallTheResult) {
  const Activation activation = parse_activation(GetParam());
  Values inputs;
  for (int step = 0; step < 4000; ++step) {
    const double size = 86 * std::exp2(-step / 128.0);
    inputs.insert(inputs.end(), {size, -size});
  }
  for_each_target([&] {
    const Tensor x = vector_of(inputs);
    const Values found = values(apply_epilogue(x, {.activation = activation}));
    const Values expected = reference::activate(values(x), activation);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      ASSERT_NEAR(found[i], expected[i], 5e-7 * std::abs(expected[i])) << inputs[i];
    }
  });
}

INSTANTIATE_TEST_SUITE_P(All, EpilogueMatchesReference, ::testing::ValuesIn(kActivations),
                         [](const auto& instance) { return std::string(instance.param); });

TEST(Dropout, KeepsTheRightShareIndependently) {
  constexpr std::int64_t kRows = 2000;
  constexpr std::int64_t kCols = 256;
  manual_seed(1);
  for (const double p : {0.1, 0.5, 0.9}) {
    const Values first = mask_for({kRows, kCols}, p);
    const Values second = mask_for({kRows, kCols}, p);
    const auto both_kept = [&](const Values& other, std::int64_t lag) {
      double count = 0;
      for (std::size_t i = lag; i < first.size(); ++i)
        count += first[i] != 0 && other[i - lag] != 0 ? 1 : 0;
      return count / static_cast<double>(first.size() - lag);
    };
    EXPECT_THAT(first, ::testing::Each(::testing::AnyOf(0, ::testing::DoubleEq(1 / (1 - p)))));
    EXPECT_NEAR(both_kept(first, 0), 1 - p, 0.003);
    EXPECT_NEAR(both_kept(second, 0), (1 - p) * (1 - p), 0.003);
    for (const std::int64_t lag : {1L, 2L, 16L, kCols, 1L << 16}) {
      EXPECT_NEAR(both_kept(first, lag), (1 - p) * (1 - p), 0.003) << lag;
    }
  }
}

TEST(Dropout, HandlesTheEndsOfItsRange) {
  EXPECT_EQ(mask_for({3}, 0), Values(3, 1));
  EXPECT_EQ(mask_for({3}, 1), Values(3, 0));
  for (const double p : {-0.1, 1.1, kNan})
    EXPECT_THAT([&] { mask_for({3}, p); }, refuses("from 0 to 1"));
}

TEST(Elementwise, MatchesReference) {
  for (const Shape& shape : {Shape{}, Shape{33}, Shape{300, 3, 41}}) {
    check_op({.shapes = {shape, shape, {}},
              .run = [](const auto& in) { return mul(add(mul(in[0], in[1]), in[0]), in[2]); },
              .reference =
                  [](const auto& in) {
                    return reference::mul(reference::add(reference::mul(in[0], in[1]), in[0]),
                                          in[2]);
                  }});
    check_op({.shapes = {shape},
              .run = [](const auto& in) { return sum(in[0]); },
              .reference =
                  [](const auto& in) {
                    return Values{
                        static_cast<double>(std::accumulate(in[0].begin(), in[0].end(), 0.0L))};
                  }});
  }
}

TEST(Elementwise, NamesWhatIsWrong) {
  EXPECT_THAT([] { add(vector_of({1}), vector_of({1, 2})); },
              refuses("add: b must be float32[1], found float32[2]"));
  EXPECT_THAT([] { mul(vector_of({1, 2}), vector_of({1})); },
              refuses("mul: b must be a scalar or have the rows of a [2]"));
  EXPECT_THAT([] { sum({}); }, refuses("undefined"));
}

TEST(Arithmetic, BroadcastsOverRowsAndHeads) {
  const Shape a{900, 3, 14};
  for (const Shape& b : {Shape{}, Shape{900}, Shape{900, 3, 1}, a}) {
    check_op({.shapes = {a, b, a},
              .run =
                  [](const auto& in) {
                    const Tensor divisor = add(mul(in[1], in[1]), full(in[1].spec(), 1));
                    return sub(mul(in[2], in[1]), div(in[0], divisor));
                  },
              .reference =
                  [&](const auto& in) {
                    Values out = reference::repeat_each(in[1], a.numel() / b.numel());
                    for (std::size_t i = 0; i < out.size(); ++i) {
                      out[i] = in[2][i] * out[i] - in[0][i] / (out[i] * out[i] + 1);
                    }
                    return out;
                  }});
  }
}

TEST(Concat, JoinsAlongEitherAxis) {
  const Tensor a = leaf(matrix_of({1, 2}));
  const Tensor b = leaf(matrix_of({3, 4, 5, 6}, 2));
  const Tensor joined = concat({concat({a, b}), matrix_of({7, 8, 9}, 3)}, 0);
  EXPECT_EQ(values(joined), (Values{1, 3, 4, 2, 5, 6, 7, 8, 9}));
  joined.backward(joined);
  EXPECT_TRUE(same_bits(a.grad(), a));
  EXPECT_TRUE(same_bits(b.grad(), b));
  EXPECT_THAT([&] { concat({a, b}, 0); }, refuses("each part must be float32[2, 1]"));
}

}  // namespace
}  // namespace nearhop::test
