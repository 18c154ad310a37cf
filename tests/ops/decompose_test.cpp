#include <nearhop/ops/decompose/symmetric.h>

#include "support/harness.h"

namespace nearhop::test {
namespace {

Tensor host_normals(std::int64_t rows, std::int64_t cols) {
  return random_input({rows, cols}, 1, DType::kFloat64).to(Device{});
}

Tensor gram_matrix(const Tensor& x) { return matmul(x, x, {.trans_a = true}); }

Values identity_entries(std::int64_t size) {
  Values entries(size * size);
  for (std::int64_t i = 0; i < size; ++i) entries[i * size + i] = 1;
  return entries;
}

Tensor without_lower_triangle(const Tensor& square) {
  Values entries = values(square);
  for (std::int64_t row = 0; row < square.rows(); ++row) {
    std::fill_n(&entries[row * square.rows()], row, kNan);
  }
  return Tensor::of(entries, square.shape());
}

void expect_eigenpairs(const Tensor& matrix) {
  const std::int64_t size = matrix.rows();
  const Eigenpairs found = eigenpairs(without_lower_triangle(matrix));
  const Tensor scaled = mul(found.vectors, Tensor::of(found.values, {size, 1}));
  EXPECT_TRUE(std::ranges::is_sorted(found.values, std::greater()));
  EXPECT_TRUE(close(values(gram_matrix(found.vectors)), identity_entries(size), 1e-12));
  EXPECT_TRUE(close(values(matmul(found.vectors, matrix)), values(scaled), 2e-7));
}

TEST(Eigenpairs, AreOrthonormalAndSatisfyTheirEquation) {
  for_each_target([] {
    for (const std::int64_t size : {1, 2, 3, 9, 32, 47}) {
      const Tensor x = host_normals(size, size);
      expect_eigenpairs(add(x, transpose(x)));
      expect_eigenpairs(gram_matrix(host_normals(2, size)));
      expect_eigenpairs(Tensor::of(identity_entries(size), {size, size}));
      expect_eigenpairs(Tensor::full({{size, size}, DType::kFloat64}, 1e30));
      expect_eigenpairs(Tensor::zeros({{size, size}, DType::kFloat64}));
    }
  });
}

TEST(Eigenpairs, HaveTheSameBitsAtAnyThreadCount) {
  // Large enough for several threads, and for several batches of rotations.
  const Tensor matrix = gram_matrix(host_normals(300, 210));
  const auto vectors_on = [&](int count) {
    const Threads threads(count);
    return eigenpairs(matrix).vectors;
  };
  expect_eigenpairs(matrix);
  EXPECT_TRUE(same_bits(vectors_on(3), vectors_on(1)));
}

TEST(Eigenpairs, RefuseAMatrixThatIsNotFinite) {
  EXPECT_THAT([] { eigenpairs(Tensor::of(Values{1, kNan, kNan, 1}, {2, 2})); },
              refuses<Error>("not finite"));
}

TEST(InverseCholesky, MakesColumnsOrthonormalWhateverTheirLengths) {
  for_each_target([] {
    for (const std::int64_t size : {1, 5, 47}) {
      const Tensor x = host_normals(100, size);
      x.narrow(1, 0, 1).copy_from(mul(x.narrow(1, 0, 1), 1e9));
      const auto rows = inverse_cholesky(without_lower_triangle(gram_matrix(x)), 1e4);
      const Tensor orthonormal = linear(x, rows.value_or(Tensor()));
      EXPECT_TRUE(close(values(gram_matrix(orthonormal)), identity_entries(size), 1e-12));
    }
  });
}

TEST(InverseCholesky, GivesNoneForColumnsThatAreNearlyDependent) {
  const Tensor near = Tensor::of(Values{1, 0.999, 0.999, 1}, {2, 2});
  EXPECT_TRUE(inverse_cholesky(near, 1e4).has_value());
  EXPECT_FALSE(inverse_cholesky(near, 1e2).has_value());
  EXPECT_FALSE(inverse_cholesky(gram_matrix(host_normals(3, 5)), 1e4).has_value());
  EXPECT_FALSE(inverse_cholesky(Tensor::zeros({{2, 2}, DType::kFloat64}), 1e4).has_value());
}

}  // namespace
}  // namespace nearhop::test
