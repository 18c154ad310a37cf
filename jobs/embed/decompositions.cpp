#include <nearhop/engine/check.h>
#include <nearhop/jobs/embed/decompositions.h>

#include <Eigen/Eigenvalues>
#include <Eigen/QR>
#include <cmath>

namespace nearhop {
namespace {

using Matrix = Eigen::MatrixXd;

// Tensors are row-major, so this is the transpose.
Matrix transposed_matrix(const Tensor& square) {
  return Eigen::Map<const Matrix>(square.data<double>(), square.rows(), square.rows());
}

Tensor to_tensor(const Matrix& matrix) {
  Tensor result = Tensor::empty({{matrix.rows(), matrix.cols()}});
  auto* values = result.mutable_data<float>();
  for (Eigen::Index row = 0; row < matrix.rows(); ++row) {
    for (Eigen::Index col = 0; col < matrix.cols(); ++col) {
      *values++ = static_cast<float>(matrix(row, col));
    }
  }
  return result;
}

// By falling eigenvalue.
std::pair<Eigen::VectorXd, Matrix> eigenpairs(const Matrix& symmetric) {
  const Eigen::SelfAdjointEigenSolver<Matrix> solver(symmetric);
  require<Error>(solver.info() == Eigen::Success, "embed", "a decomposition did not converge");
  return {solver.eigenvalues().reverse(), solver.eigenvectors().rowwise().reverse()};
}

}  // namespace

Tensor singular_basis(const Tensor& gram, double power) {
  // Each entry of the Gram matrix is good to float32's precision, relative to its two columns.
  constexpr double kRounding = 1e-6;
  constexpr double kLeastRatio = 1e-14;
  const Matrix matrix = transposed_matrix(gram);
  auto [squares, basis] = eigenpairs(matrix);
  for (Eigen::Index col = 0; col < basis.cols(); ++col) {
    double noise = 0;
    double largest = 0;
    for (Eigen::Index row = 0; row < basis.rows(); ++row) {
      const double entry = basis(row, col);
      noise += kRounding * entry * entry * matrix(row, row);
      if (std::abs(entry) > std::abs(largest)) largest = entry;
    }
    const double square = std::max({squares[col], noise, kLeastRatio * squares[0]});
    basis.col(col) *= square > 0 ? std::copysign(std::pow(square, (power - 1) / 2), largest) : 0;
  }
  return to_tensor(basis);
}

// With product = U S V^T it is U V^T. V comes from an eigenproblem, and U from a QR decomposition
// of U S, which completes it where S is zero.
Tensor closest_rotation(const Tensor& product) {
  const Matrix transposed = transposed_matrix(product);
  const Matrix matrix = transposed.transpose();
  const Matrix right = eigenpairs(transposed * matrix).second;
  const Eigen::HouseholderQR<Matrix> qr(Matrix(matrix * right));
  Matrix left = qr.householderQ();
  for (Eigen::Index col = 0; col < left.cols(); ++col) {
    if (qr.matrixQR()(col, col) < 0) left.col(col) *= -1;
  }
  return to_tensor(left * Matrix(right.transpose()));
}

}  // namespace nearhop
