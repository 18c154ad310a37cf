#include "support/harness.h"
#include "support/reference.h"

namespace nearhop::test {
namespace {

struct Sizes {
  std::int64_t m;
  std::int64_t k;
  std::int64_t n;
};

class MatmulMatchesReference : public ::testing::TestWithParam<Sizes> {};

TEST_P(MatmulMatchesReference, UnderEveryTransposition) {
  const Sizes s = GetParam();
  for (const int variant : {0, 1, 2, 3}) {
    SCOPED_TRACE(variant);
    const bool trans_a = variant / 2 == 1;
    const bool trans_b = variant % 2 == 1;
    check_op({.shapes = {trans_a ? Shape{s.k, s.m} : Shape{s.m, s.k},
                         trans_b ? Shape{s.n, s.k} : Shape{s.k, s.n}},
              .run = [&](const auto& in) { return matmul(in[0], in[1], {trans_a, trans_b}); },
              .reference =
                  [&](const auto& in) {
                    return reference::matmul(
                        trans_a ? reference::transpose(in[0], s.k, s.m) : in[0],
                        trans_b ? reference::transpose(in[1], s.n, s.k) : in[1], s.m, s.k, s.n);
                  }});
  }
}

// Past each block size on each axis, with a split inner axis, empty, and several rows to a vector.
INSTANTIATE_TEST_SUITE_P(
    All, MatmulMatchesReference,
    ::testing::Values(Sizes{1, 1, 1}, Sizes{7, 33, 5}, Sizes{13, 7, 257}, Sizes{277, 130, 260},
                      Sizes{19, 401, 33}, Sizes{9, 2100, 18}, Sizes{48, 3100, 64}, Sizes{3, 0, 4},
                      Sizes{0, 3, 4}, Sizes{4500, 3, 4}, Sizes{2100, 1, 1}, Sizes{700, 17, 1},
                      Sizes{300, 70, 2}, Sizes{11, 1100, 2}, Sizes{301, 8, 5}),
    [](const auto& instance) {
      const Sizes s = instance.param;
      return std::to_string(s.m) + "x" + std::to_string(s.k) + "x" + std::to_string(s.n);
    });

TEST(Linear, FusesAnEpilogueAndAddsToAnEarlierGradient) {
  check_op({.shapes = {{50, 35}, {35, 35}, {35}},
            .run =
                [](const auto& in) {
                  const Tensor x = mul(in[0], 0.25);
                  return linear(x, in[1], {x, in[2], Activation::kRelu, 0.5});
                },
            .reference =
                [](const auto& in) {
                  using namespace reference;
                  const Values x = mul(in[0], {0.25});
                  return mul(
                      activate(add(add(linear(x, in[1], 35, 35), x), in[2]), Activation::kRelu),
                      values(dropout(full({{50, 35}, DType::kFloat64}, 1), 0.5)));
                }});
}

// Between them, the products of the two passes have their zeros in each operand and orientation.
TEST(Linear, IsRightWhenActivationsAndGradientsAreMostlyZeros) {
  for (const Sizes s : {Sizes{301, 133, 150}, Sizes{1100, 130, 129}}) {
    const auto kept = [](std::int64_t rows, std::int64_t cols) {
      return dropout(full({{rows, cols}, DType::kFloat64}, 1), 0.875);
    };
    for (const double output_dropout : {0.0, 0.875}) {
      check_op({.shapes = {{s.m, s.k}, {s.n, s.k}, {s.m, s.n}},
                .run =
                    [&](const auto& in) {
                      return linear(dropout(in[0], 0.875), in[1],
                                    {.addend = in[2], .dropout = output_dropout});
                    },
                .reference =
                    [&](const auto& in) {
                      using namespace reference;
                      const Values out =
                          add(linear(mul(in[0], values(kept(s.m, s.k))), in[1], s.k, s.n), in[2]);
                      return output_dropout > 0 ? mul(out, values(kept(s.m, s.n))) : out;
                    }});
    }
  }
}

TEST(Matmul, SkippingZerosHidesNoNanOrInfinity) {
  constexpr std::int64_t kRows = 300;
  constexpr std::int64_t kCols = 128;
  Values a(kRows * kCols);
  Values b(kRows * kCols, 1);
  a[5 * kCols + 70] = kNan;
  a[6 * kCols + 3] = 2;
  b[3 * kCols + 9] = kInf;
  b[100 * kCols + 10] = kNan;
  const Values top_of_b(b.begin(), b.begin() + kCols * kCols);
  const Values expected = reference::matmul(a, top_of_b, kRows, kCols, kCols);
  const Values expected_ta =
      reference::matmul(reference::transpose(a, kRows, kCols), b, kCols, kRows, kCols);
  for_each_target([&] {
    const Tensor sparse = matrix_of(a, kCols);
    const Tensor dense = matrix_of(b, kCols);
    EXPECT_TRUE(close(values(matmul(sparse, matrix_of(top_of_b, kCols))), expected));
    EXPECT_TRUE(close(values(matmul(sparse, dense, {.trans_a = true})), expected_ta));
    EXPECT_TRUE(close(values(transpose(matmul(dense, sparse, {.trans_a = true}))), expected_ta));
  });
}

TEST(Matmul, KeepsTheNanOfAShortRowFromItsNeighbours) {
  Values a(3 * 40, 1);
  a[3 * 7 + 1] = kNan;
  const Values b(3 * 40, 2);
  const Values weight(b.begin(), b.begin() + 6);
  for_each_target([&] {
    EXPECT_TRUE(close(values(matmul(matrix_of(a, 3), matrix_of(weight, 2))),
                      reference::matmul(a, weight, 40, 3, 2)));
    EXPECT_TRUE(close(values(matmul(matrix_of(a, 3), matrix_of(b, 3), {.trans_a = true})),
                      reference::matmul(reference::transpose(a, 40, 3), b, 3, 40, 3)));
  });
}

TEST(Matmul, IsRightOnRandomSizes) {
  for_each_target([] {
    for (std::uint64_t seed = 0; seed < 30; ++seed) {
      const RandomKey key(seed);
      const auto size = [&](std::uint64_t axis) {
        return 1 + key.below(axis, seed % 3 == axis ? 1500 : 70);
      };
      const Sizes s{size(0), size(1), size(2)};
      const Tensor a = random_input({s.m, s.k}, seed);
      const Tensor b = random_input({s.k, s.n}, seed + 100);
      const Values expected = reference::matmul(values(a), values(b), s.m, s.k, s.n);
      ASSERT_TRUE(close(values(matmul(a, b)), expected)) << seed;
      ASSERT_TRUE(close(values(matmul(transpose(a), transpose(b), {true, true})), expected))
          << seed;
    }
  });
}

TEST(Matmul, StreamsALargeResultCorrectly) {
  const Tensor a = random_input({40'000, 2}, 0);
  const Tensor b = random_input({2, 80}, 1);
  const Values expected = reference::matmul(values(a), values(b), 40'000, 2, 80);
  for_each_target([&] { EXPECT_TRUE(close(values(matmul(a, b)), expected)); });
}

TEST(Transpose, MatchesReference) {
  check_op({.shapes = {{37, 21}},
            .run = [](const auto& in) { return transpose(in[0]); },
            .reference = [](const auto& in) { return reference::transpose(in[0], 37, 21); }});
}

TEST(Matmul, NamesWhatIsWrong) {
  const Tensor a = random_input({2, 3}, 0);
  EXPECT_THAT([&] { matmul(a, a); },
              refuses("matmul: the columns of a [2, 3] must match the rows of b [2, 3]"));
  EXPECT_THAT([&] { linear(a, transpose(a)); }, refuses("columns of weight [3, 2]"));
  EXPECT_THAT([&] { linear(a, a.to(DType::kFloat64)); }, refuses("float32 and float64"));
  EXPECT_THAT([&] { matmul(a, vector_of({1, 2, 3})); }, refuses("b must be a matrix"));
}

}  // namespace
}  // namespace nearhop::test
