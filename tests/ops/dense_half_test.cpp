// The dense operators on 16-bit data, against their float32 selves on the same values.
#include <nearhop/engine/autocast.h>
#include <nearhop/engine/machine.h>
#include <nearhop/ops/matmul/kernels.h>
#include <nearhop/ops/quantize/quantize.h>

#include "support/harness.h"

namespace nearhop::test {
namespace {

constexpr std::array kDenseHalves{DType::kBFloat16, DType::kFloat16};

// Eighths from -1 to 1, of which float32 adds up any products exactly, in any order.
Tensor eighths(const Shape& shape, std::uint64_t seed, double density = 1) {
  const RandomKey key(seed);
  Values entries(shape.numel());
  for (std::int64_t i = 0; i < shape.numel(); ++i) {
    const bool is_kept = static_cast<double>(key.below(2 * i, 100)) < 100 * density;
    entries[i] = is_kept ? (static_cast<double>(key.below(2 * i + 1, 17)) - 8) / 8 : 0;
  }
  return vector_of(entries).view(shape);
}

void expect_exact_products(DType dtype, std::int64_t m, std::int64_t k, std::int64_t n) {
  for (const int variant : {0, 1, 2, 3, 4, 6, 10}) {
    SCOPED_TRACE(::testing::Message() << m << " x " << k << " x " << n << ", " << variant);
    const bool trans_b = (variant & 1) != 0;
    const bool trans_a = (variant & 2) != 0;
    // Narrowed, so that rows start at odd addresses and are followed by other values.
    const auto operand = [&](std::int64_t rows, std::int64_t cols, int seed, bool is_sparse) {
      return eighths({rows, cols + 3}, seed, is_sparse ? 0.1 : 1).to(dtype).narrow(1, 1, cols);
    };
    const Tensor a = operand(trans_a ? k : m, trans_a ? m : k, 0, (variant & 4) != 0);
    const Tensor b = operand(trans_b ? n : k, trans_b ? k : n, 1, (variant & 8) != 0);
    const Tensor addend = eighths({m, n}, 2);
    const Tensor bias = eighths({n}, 3);
    const Tensor exact = matmul(widened(a), widened(b), {trans_a, trans_b, {addend, bias}});
    const Tensor wide = matmul(a, b, {trans_a, trans_b, {addend, bias}, DType::kFloat32});
    const Tensor rounded = matmul(a, b, {trans_a, trans_b, {addend.to(dtype), bias}});
    EXPECT_TRUE(values(wide) == values(exact));
    EXPECT_TRUE(rounded.dtype() == dtype && values(rounded) == values(exact.to(dtype)));
  }
}

// Odd and empty inner axes, several blocks and parts of one, and sizes that skip zeros.
void expect_exact_products(DType dtype) {
  for (const auto& [m, k, n] :
       {std::array{1, 1, 1}, {7, 33, 5}, {3, 0, 4}, {13, 7, 257}, {9, 2101, 18}})
    expect_exact_products(dtype, m, k, n);
  if (device().is_cpu()) expect_exact_products(dtype, 270, 403, 129);
}

TEST(HalfMatmul, SumsInFloat32AndRoundsOnce) {
  for_each_target([] {
    for (const DType dtype : kDenseHalves) expect_exact_products(dtype);
  });
}

TEST(HalfMatmul, TakesPairsAsADotInstructionDoes) {
  if (!device().is_cpu()) GTEST_SKIP() << "the instruction is the CPU's";
  cpu::emulate_bfloat16_dots(true);
  for_each_target([] {
    expect_exact_products(DType::kBFloat16);
    // The odd one out is paired with zero, and not with the infinity that follows it.
    const Tensor x = matrix_of({1, 2, 3, kInf}, 4).to(DType::kBFloat16).narrow(1, 0, 3);
    EXPECT_EQ(linear(x, x).item(), 14);
    // The second of a pair is added first, which decides whether the 1 is lost.
    const Tensor y = matrix_of({0, 0x1p30, -0x1p30, 1}, 4).to(DType::kBFloat16);
    const Tensor z = matrix_of({0, 0x1p30, 1, -0x1p30}, 4).to(DType::kBFloat16);
    EXPECT_EQ(linear(y, full(y.spec(), 1)).item(), 0);
    EXPECT_EQ(linear(z, full(y.spec(), 1)).item(), 1);
  });
  cpu::emulate_bfloat16_dots(false);
}

TEST(HalfMatmul, SkippingZerosHidesNoInfinityInEitherOfAPair) {
  Values weight(128 * 128, 1);
  weight[4 * 128 + 9] = weight[101 * 128 + 10] = kInf;
  const Tensor a = eighths({300, 128}, 0, 0.1);
  const Tensor b = matrix_of(weight, 128);
  for_each_target([&] {
    const Tensor found = matmul(a.to(DType::kBFloat16), b, {.dtype = DType::kFloat32});
    EXPECT_TRUE(close(values(found), values(matmul(a, b))));
  });
}

TEST(HalfLinear, NeverRoundsTheGradientsOfFloat32Parameters) {
  constexpr std::int64_t kRows = 4099;  // which neither 16-bit type holds
  for (const DType dtype : kDenseHalves) {
    const Tensor x = leaf(full({{kRows, 3}, dtype}, 1));
    const Tensor weight = leaf(full({{2, 3}}, 0.5));
    const Tensor each = leaf(full({{1, 3, 2}}, 0.5));
    const Tensor bias = leaf(zeros({{2}}));
    const Tensor scale = leaf(full({{}}, 1));
    const Tensor both = add(linear(x, weight, {.bias = bias, .activation = Activation::kRelu}),
                            segment_matmul(x, each, Tensor::of(Ints{0, kRows})));
    mul(both, scale).backward(full(both.spec(), 1));
    EXPECT_EQ(values(weight.grad()), Values(6, kRows));
    EXPECT_EQ(values(each.grad()), Values(6, kRows));
    EXPECT_EQ(values(bias.grad()), Values(2, kRows));
    EXPECT_EQ(scale.grad().item(), 6 * kRows);
    EXPECT_TRUE(same_bits(x.grad(), full(x.spec(), 2)));
  }
}

TEST(HalfMatmul, RefusesOtherMixtures) {
  const auto of = [](DType dtype) { return zeros({{2, 2}, dtype}); };
  EXPECT_THAT([&] { matmul(of(DType::kFloat16), of(DType::kBFloat16)); },
              refuses("found float16 and bfloat16"));
  EXPECT_THAT([&] { matmul(of(DType::kFloat64), of(DType::kBFloat16)); },
              refuses("found float64 and bfloat16"));
  EXPECT_THAT([&] { linear(of(DType::kInt8), of(DType::kFloat32)); }, refuses("found int8"));
  EXPECT_THAT([&] { matmul(of(DType::kFloat32), of(DType::kFloat32), {.dtype = DType::kFloat16}); },
              refuses("a product of float32 cannot give float16"));
}

TEST(Int8Linear, HoldsOnlyABlockOfFloats) {
  const std::int64_t rows = device().is_cpu() ? 40'000 : 70;
  const Quantized x = quantize(eighths({rows, 64}, 0));
  const Tensor weight = random_input({3, 64}, 1);
  const Tensor addend = eighths({rows, 3}, 2);
  const Values expected = values(linear(dequantize(x), weight, {addend}));
  Tensor found;
  const std::int64_t peak =
      peak_growth([&] { found = linear(x, weight, {addend}, DType::kFloat32); });
  EXPECT_TRUE(close(values(found), expected));
  EXPECT_TRUE(!device().is_cpu() || peak < 2 * x.values.numel());
  for (const DType dtype : kDenseHalves)
    EXPECT_TRUE(close(values(linear(x, weight, {addend.to(dtype)}, dtype)), expected, 0.01));
}

TEST(HalfOps, FollowTheirFloat32Selves) {
  using Function = std::function<Tensor(const Tensor& x, const Tensor& y, const Tensor& vector)>;
  constexpr std::int64_t kRows = 67;
  constexpr std::int64_t kCols = 37;
  const Tensor labels = tensor_of(Ints(kRows, 2));
  const Tensor targets = full({{kRows, kCols}}, 0.3);
  const auto ending_in = [](Activation activation) -> Function {
    return [=](auto& x, auto& y, auto& v) { return apply_epilogue(x, {y, v, activation, 0.3}); };
  };
  const std::vector<Function> functions{
      ending_in(Activation::kRelu),
      ending_in(Activation::kElu),
      ending_in(Activation::kTanh),
      [](auto& x, auto& y, auto&) { return concat({sub(x, y), mul(x, y), div(x, exp(y))}); },
      [](auto& x, auto& y, auto&) { return scaled_sum(0.3, maximum(x, y), 2, clamp(y, -1, 1)); },
      [](auto& x, auto& y, auto&) { return mul(transpose(x), mean(mul(y, y))); },
      [](auto& x, auto&, auto& v) { return mul(transpose(x), v); },
      [](auto& x, auto& y, auto&) {
        return broadcast(EdgeOp::kMul, x, reduce_axis(y, 0, Reduce::kMean));
      },
      [](auto& x, auto&, auto& v) { return batch_norm(x, {v, v}); },
      [](auto& x, auto& y, auto& v) { return layer_norm(x, {v, v, 1e-5, {y}}); },
      [](auto& x, auto& y, auto& v) { return graph_layer_norm(x, {}, {v, v, 1e-5, {y}}); },
      [&](auto& x, auto& y, auto&) { return pair_dot(x, y, labels, labels); },
      [&](auto& x, auto&, auto&) { return cross_entropy(x, labels).to(x.dtype()); },
      [&](auto& x, auto& y, auto&) {
        return add(mse_loss(x, targets), bpr_loss(x, y)).to(x.dtype());
      }};

  // The result, and the three gradients.
  const auto run = [](const Function& function, DType stored, DType dtype) {
    manual_seed(0);
    const std::vector in{leaf(random_input({kRows, kCols}, 0).to(stored).to(dtype)),
                         leaf(random_input({kRows, kCols}, 1).to(stored).to(dtype)),
                         leaf(random_input({kCols}, 2))};
    const Tensor out = function(in[0], in[1], in[2]);
    EXPECT_EQ(out.dtype(), dtype);
    out.backward(eighths(out.shape(), 3).to(dtype));
    std::vector<Values> all{values(out)};
    for (const Tensor& x : in) all.push_back(x.grad().defined() ? values(x.grad()) : Values());
    return all;
  };
  for_each_target([&] {
    for (const DType dtype : kDenseHalves) {
      for (std::size_t i = 0; i < functions.size(); ++i) {
        const auto expected = run(functions[i], dtype, DType::kFloat32);
        const auto found = run(functions[i], dtype, dtype);
        for (std::size_t j = 0; j < found.size(); ++j) {
          EXPECT_TRUE(close(found[j], expected[j], dtype == DType::kFloat16 ? 0.002 : 0.016))
              << "function " << i << ", result " << j << ", " << to_string(dtype);
        }
      }
    }
  });
}

TEST(HalfOps, CountPastWhatSixteenBitsHold) {
  for (const DType dtype : kDenseHalves) {
    const Tensor ones = full({{device().is_cpu() ? 70'000 : 4099, 1}, dtype}, 1);
    EXPECT_EQ(mean(ones).item(), 1);
    EXPECT_EQ(reduce_axis(ones, 0, Reduce::kMean).item(), 1);
    EXPECT_EQ(sum(ones.narrow(0, 0, 4096)).item(), 4096);
    EXPECT_EQ(mse_loss(ones, ones).dtype(), DType::kFloat32);
    EXPECT_EQ(cross_entropy(ones.narrow(0, 0, 1), tensor_of(Ints{0})).dtype(), DType::kFloat32);
  }
}

TEST(HalfOps, StreamALargeResult) {
  if (!device().is_cpu()) GTEST_SKIP() << "only the CPU writes large results another way";
  const std::int64_t rows = cache_sizes().shared / 4 / 128 + 1;
  const Tensor bias = eighths({64}, 0);
  for (const DType dtype : kDenseHalves) {
    const Tensor x = zeros({{rows, 64}, dtype});
    EXPECT_EQ(values(apply_epilogue(x, {.bias = bias}).narrow(0, rows - 1, 1)), values(bias));
  }
}

}  // namespace
}  // namespace nearhop::test
