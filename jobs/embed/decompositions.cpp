#include <nearhop/jobs/embed/decompositions.h>
#include <nearhop/ops/decompose/symmetric.h>
#include <nearhop/ops/matmul/matmul.h>

#include <Eigen/QR>
#include <cmath>

namespace nearhop {
namespace {

// Each entry of a Gram matrix is good to float32's precision, relative to its two columns.
constexpr double kGramRounding = 1e-6;

Tensor as_columns(const Tensor& rows, std::int64_t dim) {
  Tensor basis = Tensor::zeros({{rows.cols(), dim}});
  basis.narrow(1, 0, rows.rows()).copy_from(transpose(rows.to(DType::kFloat32)));
  return basis;
}

}  // namespace

Tensor singular_basis(const Tensor& gram, double power, std::int64_t dim) {
  constexpr double kLeastRatio = 1e-14;
  const std::int64_t size = gram.rows();
  std::vector<double> diagonal(size);
  for (std::int64_t i = 0; i < size; ++i) diagonal[i] = gram.data<double>()[i * size + i];
  auto [squares, vectors] = eigenpairs(gram);
  for (std::int64_t i = 0; i < size; ++i) {
    const std::span vector(vectors.mutable_data<double>() + i * size, size);
    double noise = 0;
    double largest = 0;
    for (std::int64_t j = 0; j < size; ++j) {
      noise += kGramRounding * vector[j] * vector[j] * diagonal[j];
      if (std::abs(vector[j]) > std::abs(largest)) largest = vector[j];
    }
    const double square = std::max({squares[i], noise, kLeastRatio * squares[0]});
    const double scale = square > 0 ? std::copysign(std::pow(square, (power - 1) / 2), largest) : 0;
    for (double& entry : vector) entry *= scale;
  }
  return as_columns(vectors, dim);
}

Tensor orthonormal_basis(const Tensor& gram, std::int64_t dim) {
  constexpr double kMostError = 1e-2;
  const std::optional<Tensor> rows = inverse_cholesky(gram, kMostError / kGramRounding);
  return rows ? as_columns(*rows, dim) : singular_basis(gram, 0, dim);
}

// With product = U S V^T it is U V^T. V comes from an eigenproblem, and U from a QR decomposition
// of U S, which completes it where S is zero.
Tensor closest_rotation(const Tensor& product) {
  // Eigen's matrices are column-major, so it sees each tensor's transpose.
  using View = Eigen::Map<Eigen::MatrixXd>;
  const std::int64_t dim = product.rows();
  const Tensor right = eigenpairs(matmul(product, product, {.trans_a = true})).vectors;
  Tensor left = linear(right, product);
  View columns(left.mutable_data<double>(), dim, dim);
  const Eigen::HouseholderQR<Eigen::MatrixXd> qr(columns);
  columns = qr.householderQ();
  for (std::int64_t col = 0; col < dim; ++col) {
    if (qr.matrixQR()(col, col) < 0) columns.col(col) *= -1;
  }
  return matmul(left, right, {.trans_a = true}).to(DType::kFloat32);
}

}  // namespace nearhop
