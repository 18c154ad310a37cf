#include <nearhop/engine/complex.h>

#include <bit>
#include <cmath>

#include "support/expect.h"

namespace nearhop::test {
namespace {

template <class T>
T from_bits(std::uint32_t bits) {
  return std::bit_cast<T>(static_cast<std::uint16_t>(bits));
}

// Each value comes back, and each midpoint goes to the even one of its two neighbours.
template <class T>
void check_rounding(std::uint32_t infinity) {
  for (std::uint32_t bits = 0; bits + 1 < infinity; ++bits) {
    const float low = from_bits<T>(bits);
    const float middle = low + (from_bits<T>(bits + 1) - low) / 2;
    ASSERT_EQ(T(low).bits, bits);
    ASSERT_EQ(T(-low).bits, bits | 0x8000U);
    ASSERT_EQ(T(std::nextafter(middle, 0.0F)).bits, bits);
    ASSERT_EQ(T(middle).bits, bits + bits % 2);
    ASSERT_EQ(T(std::nextafter(middle, INFINITY)).bits, bits + 1);
  }
  EXPECT_EQ(T(std::numeric_limits<float>::max()).bits, infinity);
  EXPECT_EQ(static_cast<float>(from_bits<T>(infinity | 0x8000U)), -INFINITY);
  for (const std::uint32_t nan : {0x7F80'0001U, 0x7FC0'0000U, 0xFFFF'FFFFU}) {
    EXPECT_TRUE(std::isnan(static_cast<float>(T(std::bit_cast<float>(nan)))));
  }
}

TEST(Half, RoundsToNearestEven) {
  check_rounding<Float16>(0x7C00);
  check_rounding<BFloat16>(0x7F80);
  EXPECT_EQ(static_cast<float>(from_bits<Float16>(1)), 0x1p-24F);
  EXPECT_EQ(static_cast<float>(Float16(65519.0F)), 65504);
  EXPECT_EQ(static_cast<float>(Float16(65520.0F)), INFINITY);
}

TEST(Half, TensorsConvertFillAndAddUpGradients) {
  EXPECT_EQ(values(vector_of({257, -0.5, kInf}, DType::kBFloat16)), (Values{256, -0.5, kInf}));
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16}) {
    EXPECT_EQ(values(full({{3}, dtype}, 1.5)), (Values{1.5, 1.5, 1.5}));
    const Tensor x = leaf(vector_of({1, 2}, dtype));
    x.to(DType::kFloat32).backward(vector_of({1, 2}));
    x.to(DType::kFloat64).backward(vector_of({4, 8}, DType::kFloat64));
    EXPECT_EQ(x.grad().dtype(), dtype);
    EXPECT_EQ(values(x.grad()), (Values{5, 10}));
    EXPECT_THAT([&] { vector_of({128}, dtype).to(DType::kInt8); }, refuses("does not fit in int8"));
  }
}

TEST(Complex, IsSeenAsItsParts) {
  using Complex = std::complex<double>;
  const Tensor z = tensor_of<Complex>({{1, 2}, {3, 4}, {5, 6}, {7, 8}}, {2, 2});
  const Tensor parts = z.narrow(1, 1, 1).view_as(DType::kFloat64);
  EXPECT_EQ(parts.shape(), Shape({2, 2}));
  EXPECT_EQ(values(parts), (Values{3, 4, 7, 8}));
  EXPECT_EQ(parts.view_as(DType::kComplex128).to_vector<Complex>(),
            (std::vector<Complex>{{3, 4}, {7, 8}}));
  EXPECT_EQ(values(zeros({{1}, DType::kComplex64}).view_as(DType::kFloat32)), (Values{0, 0}));
  EXPECT_THAT([&] { z.view_as(DType::kFloat64).narrow(1, 1, 2).view_as(DType::kComplex128); },
              refuses("not whole, aligned values"));
  EXPECT_THAT([&] { z.to(DType::kFloat64); }, refuses("expected a real type"));
}

}  // namespace
}  // namespace nearhop::test
