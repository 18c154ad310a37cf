#include <array>
#include <cstring>
#include <numeric>

#include "support/expect.h"

namespace nearhop::test {
namespace {

TEST(Shape, SeesAnyRankAsAMatrix) {
  EXPECT_EQ(Shape().numel(), 1);
  EXPECT_EQ(Shape({5}).cols(), 1);
  EXPECT_EQ(Shape({5, 2, 3}).cols(), 6);
  EXPECT_EQ(to_string(TensorSpec{{5, 2}, DType::kInt64}), "int64[5, 2]");
}

TEST(Shape, RefusesSizesThatWouldOverflow) {
  EXPECT_THAT([] { Shape({2, -1}); }, refuses("must not be negative"));
  EXPECT_THAT([] { Shape({1, 1, 1, 1, 1}); }, refuses("at most 4 axes"));
  EXPECT_THAT([] { Shape({0, 1L << 40, 1L << 40}); }, refuses<OutOfMemory>("too large"));
}

TEST(Tensor, CopiesSomeColumnsAndLeavesTheOthers) {
  constexpr std::int64_t kCols = 36;
  Values numbers(3 * kCols);
  std::iota(numbers.begin(), numbers.end(), 1);
  for (const DType dtype : {DType::kFloat16, DType::kFloat32}) {
    const Tensor from = matrix_of(numbers, kCols).to(dtype);
    for (std::int64_t width = 1; width < kCols - 1; ++width) {
      const Tensor to = Tensor::zeros(from.spec());
      to.narrow(1, 1, width).copy_from(from.narrow(1, 1, width).clone());
      Values expected(numbers.size());
      for (std::int64_t i = 0; i < 3 * kCols; ++i) {
        if (i % kCols >= 1 && i % kCols <= width) expected[i] = numbers[i];
      }
      EXPECT_EQ(values(to), expected) << width;
    }
  }
}

TEST(Tensor, ViewsShareMemory) {
  const Tensor x = matrix_of({1, 2, 3, 4, 5, 6}, 3);
  Tensor middle = x.narrow(1, 1, 2);
  EXPECT_FALSE(middle.is_contiguous());
  EXPECT_EQ(values(middle), (Values{2, 3, 5, 6}));
  middle.narrow(0, 1, 1).copy_from(matrix_of({8, 9}, 2));
  EXPECT_EQ(values(x), (Values{1, 2, 3, 4, 8, 9}));
  EXPECT_THAT([&] { middle.view({4}); }, refuses("not adjacent"));
  EXPECT_THAT([&] { x.narrow(1, 2, 2); }, refuses("do not fit"));
  EXPECT_THAT([&] { x.view({4}); }, refuses("cannot see [2, 3] as [4]"));
}

TEST(Tensor, CopiesBetweenOverlappingViews) {
  const Tensor x = random_permutation(100'000).to(device());
  const Ints expected = ints(x.narrow(0, 0, 99'999));
  x.narrow(0, 1, 99'999).copy_from(x.narrow(0, 0, 99'999));
  EXPECT_EQ(ints(x.narrow(0, 1, 99'999)), expected);
}

TEST(Tensor, AViewPassesItsGradientOn) {
  const Tensor x = leaf(vector_of({1, 2, 3, 4}));
  x.view({2, 2}).narrow(1, 1, 1).backward(matrix_of({5, 6}));
  EXPECT_EQ(values(x.grad()), (Values{0, 5, 0, 6}));
}

TEST(Tensor, BorrowsRowsInPlaceAndNeverWritesThem) {
  const std::array<float, 6> data{1, 2, 3, 4, 5, 6};
  Tensor x = Tensor::borrow(data.data(), {{2, 2}}, Ints{12, 4});
  EXPECT_EQ(x.data<float>(), data.data());
  EXPECT_EQ(values(x), (Values{1, 2, 4, 5}));
  EXPECT_THAT([&] { x.mutable_data<float>(); }, refuses("read-only"));
  EXPECT_EQ(values(mul(Tensor::borrow(data.data(), {{2, 3}}), 2)), (Values{2, 4, 6, 8, 10, 12}));
  EXPECT_EQ(data[0], 1);
}

TEST(Tensor, CopiesOtherLayouts) {
  const std::array<float, 6> data{1, 2, 3, 4, 5, 6};
  EXPECT_EQ(values(Tensor::borrow(data.data(), {{2, 3}}, Ints{4, 8})), (Values{1, 3, 5, 2, 4, 6}));
  EXPECT_EQ(values(Tensor::borrow(data.data(), {{2, 2}}, Ints{0, 4})), (Values{1, 2, 1, 2}));
  EXPECT_EQ(values(Tensor::borrow(&data[2], {{3}}, Ints{-4})), (Values{3, 2, 1}));
  alignas(4) std::array<char, 9> bytes{};
  std::memcpy(&bytes[1], data.data(), 8);
  EXPECT_EQ(values(Tensor::borrow(&bytes[1], {{2}})), (Values{1, 2}));
}

TEST(Tensor, RefusesConversionsThatWouldWrapAround) {
  EXPECT_EQ(ints(vector_of({-2, 7}).to(DType::kInt32)), (Ints{-2, 7}));
  EXPECT_THAT([] { tensor_of<std::int64_t>({1L << 31}).to(DType::kInt32); },
              refuses("does not fit"));
  EXPECT_THAT([] { vector_of({kNan}).to(DType::kInt64); }, refuses("does not fit"));
}

TEST(Tensor, MisuseIsAnError) {
  EXPECT_THAT([] { Tensor().rows(); }, refuses("undefined"));
  EXPECT_THAT([] { vector_of({1}).data<double>(); }, refuses("float32[1] was read as float64"));
  EXPECT_THAT([] { vector_of({1, 2}).item(); }, refuses("one element"));
}

TEST(Device, ParsesNamesAndRefusesWhatIsAbsent) {
  EXPECT_EQ(Device::parse("cpu"), Device{});
  EXPECT_EQ(to_string(Device::parse("cuda")), "cuda:0");
  EXPECT_EQ(Device::parse("hip:3"), (Device{DeviceType::kHip, 3}));
  for (const char* name : {"", "gpu", "cuda:", "cuda:-1", "cuda:1x"}) {
    EXPECT_THAT([&] { Device::parse(name); }, refuses("expected cpu"));
  }
  EXPECT_THAT([] { vector_of({1}).to(Device::parse("cuda:99")); }, refuses("not available"));
}

}  // namespace
}  // namespace nearhop::test
