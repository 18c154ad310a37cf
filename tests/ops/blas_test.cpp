// Small integers and their halves are exact in every type, so each result must be too.
#include <nearhop/engine/complex.h>
#include <nearhop/ops/blas/blas.h>

#include <array>

#include "support/expect.h"

namespace nearhop::test::blas_cases {
namespace {

using blas::Order;
using blas::Trans;
using Complex = std::complex<double>;

constexpr std::array kTypes{DType::kFloat32,  DType::kFloat64,   DType::kFloat16,
                            DType::kBFloat16, DType::kComplex64, DType::kComplex128};
constexpr std::array kTrans{Trans::kNone, Trans::kTranspose, Trans::kConjugateTranspose};
constexpr std::int64_t kSide = 9;

// Square, with duplicates, an unsorted row and empty ones.
constexpr std::array<std::int64_t, 7> kEntryRows{0, 0, 0, 2, 2, 7, 7};
constexpr std::array<std::int64_t, 7> kEntryCols{2, 0, 7, 5, 5, 2, 8};

using Numbers = std::vector<Complex>;

DType part_type(DType dtype) {
  return dtype == DType::kComplex64 ? DType::kFloat32 : DType::kFloat64;
}

Numbers numbers(std::int64_t count, DType dtype, int seed) {
  Numbers result;
  for (std::int64_t i = seed; i < seed + count; ++i) {
    result.emplace_back(i * i % 5 - 2 + i % 2, is_complex(dtype) ? i * 7 % 3 - 1 : 0);
  }
  return result;
}

Tensor stored(const Numbers& given, DType dtype) {
  const Tensor parts = Tensor::of(given).view_as(DType::kFloat64);
  if (is_complex(dtype)) return parts.to(part_type(dtype)).view_as(dtype).to(device());
  const std::int64_t count = std::ssize(given);
  return parts.view({count, 2}).narrow(1, 0, 1).contiguous().view({count}).to(dtype).to(device());
}

Numbers read(const Tensor& x) {
  const bool has_parts = is_complex(x.dtype());
  const Values parts = values(has_parts ? x.contiguous().view_as(part_type(x.dtype())) : x);
  Numbers result;
  for (std::size_t i = 0; i < parts.size(); i += has_parts ? 2 : 1) {
    result.emplace_back(parts[i], has_parts ? parts[i + 1] : 0);
  }
  return result;
}

Numbers op(const Numbers& x, Trans trans) {
  Numbers result = x;
  for (std::int64_t i = 0; trans != Trans::kNone && i < kSide * kSide; ++i) {
    const Complex value = x[i % kSide * kSide + i / kSide];
    result[i] = trans == Trans::kTranspose ? value : std::conj(value);
  }
  return result;
}

Numbers times(const Numbers& a, const Numbers& b) {
  Numbers result(kSide * kSide);
  for (std::int64_t i = 0; i < kSide * kSide; ++i) {
    for (std::int64_t k = 0; k < kSide; ++k) {
      result[i] += a[i / kSide * kSide + k] * b[k * kSide + i % kSide];
    }
  }
  return result;
}

Numbers combined(Complex alpha, Numbers x, Complex beta, const Numbers& y) {
  for (std::size_t i = 0; i < x.size(); ++i) x[i] = alpha * x[i] + beta * y[i];
  return x;
}

Numbers densified(const Numbers& entries) {
  Numbers result(kSide * kSide);
  for (std::size_t e = 0; e < entries.size(); ++e)
    result[kEntryRows.at(e) * kSide + kEntryCols.at(e)] += entries[e];
  return result;
}

// With a gap after each row or column.
blas::Dense dense(const Numbers& x, DType dtype, Order order) {
  Tensor view = empty({{kSide, kSide + 1}, dtype}).narrow(1, 1, kSide);
  const Trans trans = order == Order::kRowMajor ? Trans::kNone : Trans::kTranspose;
  view.copy_from(stored(op(x, trans), dtype).view({kSide, kSide}));
  return {view, order};
}

Numbers read(const blas::Dense& x) {
  return op(read(x.stored), x.is_row_major() ? Trans::kNone : Trans::kTranspose);
}

// `turn` picks CSR or COO, the base and the index type.
blas::Sparse sparse(const Numbers& entries, DType dtype, int turn) {
  const int base = turn / 2 % 2;
  const auto index = [&](Ints positions) {
    for (std::int64_t& position : positions) position += base;
    return tensor_of(positions).to(turn / 4 % 2 == 0 ? DType::kInt32 : DType::kInt64);
  };
  const Tensor cols = index({kEntryCols.begin(), kEntryCols.end()});
  const Tensor given = stored(entries, dtype);
  return turn % 2 == 0
             ? blas::Sparse::csr({kSide, kSide}, index({0, 3, 3, 5, 5, 5, 5, 5, 7, 7}), cols, given,
                                 base)
             : blas::Sparse::coo({kSide, kSide}, index({kEntryRows.begin(), kEntryRows.end()}),
                                 cols, given, base);
}

Order order_for(int turn) { return turn % 2 == 0 ? Order::kRowMajor : Order::kColumnMajor; }

blas::Scalar scalar(Complex value, DType dtype, bool on_device) {
  if (on_device) return stored({value}, dtype);
  return value;
}

class Blas : public ::testing::TestWithParam<DType> {
 protected:
  const DType dtype = GetParam();
  const Complex alpha{2, is_complex(dtype) ? -1.0 : 0.0};
  const Complex beta{-0.5, is_complex(dtype) ? 1.0 : 0.0};
  const Numbers entries = numbers(kEntryRows.size(), dtype, 1);
  const Numbers x = numbers(kSide * kSide, dtype, 2);
  const Numbers y = numbers(kSide * kSide, dtype, 5);
  const Numbers nans = Numbers(kSide * kSide, kNan);
};

TEST_P(Blas, SpmmIsExactInEachLayout) {
  for (int turn = 0; turn < 9; ++turn) {
    const Trans trans_a = kTrans.at(turn / 3);
    const Trans trans_b = kTrans.at(turn % 3);
    const blas::Sparse given = sparse(entries, dtype, turn);
    const blas::Sparse a = turn % 4 == 3 ? given.prepared() : given;
    const blas::Dense b = dense(x, dtype, order_for(turn / 2));
    const Numbers product = times(op(densified(entries), trans_a), op(x, trans_b));
    const blas::SpmmOptions options{scalar(alpha, dtype, turn % 3 == 1),
                                    scalar(beta, dtype, turn % 3 == 2), trans_a, trans_b};
    EXPECT_EQ(read(blas::spmm(a, b, dense(y, dtype, order_for(turn)), options)),
              combined(alpha, product, beta, y))
        << turn;
    EXPECT_EQ(read(blas::spmm(a, b, {.trans_a = trans_a, .trans_b = trans_b})), product) << turn;
  }
}

TEST_P(Blas, WhatIsMultipliedByZeroIsNotRead) {
  const blas::Sparse a = sparse(entries, dtype, 0);
  const auto matrix = [&](const Numbers& given) { return dense(given, dtype, Order::kRowMajor); };
  for (const bool on_device : {false, true}) {
    const blas::Scalar zero = scalar(0, dtype, on_device);
    const blas::Scalar one = scalar(1, dtype, on_device);
    EXPECT_EQ(read(blas::spmm(a, matrix(x), matrix(nans), {one, zero})),
              times(densified(entries), x));
    EXPECT_EQ(read(blas::spmm(a, matrix(nans), matrix(y), {zero, one})), y);
    EXPECT_EQ(read(blas::sddmm(matrix(nans), matrix(nans), a, {zero, one}).values()), entries);
  }
}

TEST_P(Blas, SddmmIsExactByBothAlgorithms) {
  for (int turn = 0; turn < 18; ++turn) {
    const Trans trans_a = kTrans.at(turn / 3 % 3);
    const Trans trans_b = kTrans.at(turn % 3);
    const Numbers product = times(op(x, trans_a), op(y, trans_b));
    Numbers sampled;
    for (std::size_t e = 0; e < kEntryRows.size(); ++e)
      sampled.push_back(product[kEntryRows.at(e) * kSide + kEntryCols.at(e)]);
    const blas::Sparse c =
        blas::sddmm(dense(x, dtype, order_for(turn / 2)), dense(y, dtype, order_for(turn / 4)),
                    sparse(entries, dtype, turn),
                    {scalar(alpha, dtype, turn % 2 == 1), beta, trans_a, trans_b,
                     turn < 9 ? blas::SddmmAlgorithm::kSampled : blas::SddmmAlgorithm::kDense});
    EXPECT_EQ(read(c.values()), combined(alpha, sampled, beta, entries)) << turn;
  }
}

TEST_P(Blas, SpgemmKeepsTheFormOfItsFirstOperand) {
  const Numbers matrix = densified(entries);
  for (const int turn : {0, 3, 6}) {
    const blas::Sparse given = sparse(entries, dtype, turn);
    const blas::Sparse a = turn == 6 ? given.transposed() : given;
    const blas::Sparse c = blas::spgemm(a, sparse(entries, dtype, turn + 1));
    EXPECT_EQ(c.format(), a.format());
    EXPECT_EQ(c.base(), a.base());
    EXPECT_EQ(read(blas::spmm(c, dense(x, dtype, Order::kRowMajor))),
              times(times(op(matrix, turn == 6 ? Trans::kTranspose : Trans::kNone), matrix), x));
  }
}

TEST_P(Blas, SpmmCooAddsToTheOccupiedRows) {
  const Numbers product = times(densified(entries), x);
  for (int turn = 0; turn < 4; ++turn) {
    const blas::Sparse given = sparse(entries, dtype, 2 * turn + 1);
    const blas::Sparse a = turn == 3 ? given.prepared() : given;
    const blas::Dense b = dense(x, dtype, order_for(turn));
    EXPECT_EQ(read(blas::spmm_coo(a, b, dense(y, dtype, order_for(turn / 2)))),
              combined(1, product, 1, y));
    if (!is_half(dtype)) continue;
    const Tensor scale = full({{kSide}}, 254);
    EXPECT_EQ(read(blas::spmm_coo(a, dense(x, DType::kInt8, order_for(turn)), {.scale = scale})),
              combined(2, product, 0, y));
  }
}

INSTANTIATE_TEST_SUITE_P(Types, Blas, ::testing::ValuesIn(kTypes),
                         [](const auto& test) { return to_string(test.param); });

TEST(BlasOperands, TheDenseAlgorithmCutsRowsThatAreWiderThanATile) {
  constexpr std::int64_t kWide = 9000;
  Values counting(kWide);
  for (std::int64_t j = 0; j < kWide; ++j) counting[j] = static_cast<double>(j);
  const auto c = blas::Sparse::csr({2, kWide}, tensor_of(Ints{0, 3, 5}),
                                   tensor_of(Ints{8999, 8191, 8192, 4096, 1}), full({{5}}, kNan));
  blas::sddmm(matrix_of({1, -1}), matrix_of(counting, kWide), c,
              {.algorithm = blas::SddmmAlgorithm::kDense});
  EXPECT_EQ(values(c.values()), (Values{8999, 8191, 8192, -4096, -1}));
}

TEST(BlasOperands, ABadIndexIsRefusedBeforeAnythingIsWritten) {
  const Tensor c = matrix_of({7, 8});
  const auto multiply = [&](const Ints& offsets, const Ints& cols) {
    return [=] {
      blas::spmm(
          blas::Sparse::csr({2, 2}, tensor_of(offsets), tensor_of(cols), vector_of({1, 1}), 1),
          matrix_of({1, 2}), c);
    };
  };
  EXPECT_THAT(multiply({1, 2, 3}, {1, 0}), refuses("must be from 1 to 2, found 0 at position 1"));
  EXPECT_THAT(multiply({1, 3, 2}, {1, 2}), refuses("must rise from 1 to 3, found 2 at position 2"));
  EXPECT_EQ(values(c), (Values{7, 8}));
}

TEST(BlasOperands, TheCallersOwnArraysAreReadAndWrittenInPlace) {
  const std::array offsets{1, 2, 4};
  const std::array<std::int64_t, 3> cols{2, 2, 1};
  const std::array<float, 3> entries{1, 2, 3};
  const std::array<float, 5> b{1, 10, kNan, 100, 1000};
  std::array<float, 5> c{1, 1, 7, 1, 1};
  const auto a =
      blas::Sparse::csr({2, 2}, blas::vector_over(offsets.data(), 3),
                        blas::vector_over(cols.data(), 3), blas::vector_over(entries.data(), 3), 1);
  const auto input = blas::Dense::over(b.data(), 2, 2, 3, Order::kColumnMajor);
  blas::spmm(a, input, blas::Dense::over(c.data(), 2, 2, 3, Order::kColumnMajor), {.beta = 2});
  EXPECT_EQ(c, (std::array<float, 5>{12, 25, 7, 1002, 2302}));
  EXPECT_THAT([&] { blas::spmm(a, input, input); },
              refuses("c takes the result, but is read-only"));
  EXPECT_THAT([&] { blas::Dense::over(b.data(), 2, 2, 1, Order::kRowMajor); },
              refuses("leading dimension must be at least 2"));
  EXPECT_THAT([&] { blas::spmm(a, leaf(Tensor::zeros({{2, 2}}))); },
              refuses("b would get no gradient"));
}

}  // namespace
}  // namespace nearhop::test::blas_cases
