// All columns are fitted by one run of L-BFGS, so that its work is two dense products a step.
#include <nearhop/engine/autograd.h>
#include <nearhop/jobs/evaluate/logistic.h>
#include <nearhop/ops/elementwise/elementwise.h>
#include <nearhop/ops/matmul/matmul.h>

#include <cmath>
#include <deque>
#include <functional>
#include <numeric>

namespace nearhop {
namespace {

using Vector = std::vector<double>;

double dot(const Vector& a, const Vector& b) {
  return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0);
}

Vector plus_scaled(Vector a, double scale, const Vector& b) {
  for (std::size_t i = 0; i < a.size(); ++i) a[i] += scale * b[i];
  return a;
}

struct Point {
  Vector at;
  Vector grad;
};

// The last steps, each with the change of gradient that it made.
Vector descent_direction(const Vector& grad, const std::deque<Point>& steps) {
  Vector direction = plus_scaled(Vector(grad.size()), -1, grad);
  Vector shares(steps.size());
  for (std::size_t i = steps.size(); i-- > 0;) {
    shares[i] = dot(steps[i].at, direction) / dot(steps[i].at, steps[i].grad);
    direction = plus_scaled(std::move(direction), -shares[i], steps[i].grad);
  }
  if (!steps.empty()) {
    const auto& [step, change] = steps.back();
    const double scale = dot(step, change) / dot(change, change);
    for (double& value : direction) value *= scale;
  }
  for (std::size_t i = 0; i < steps.size(); ++i) {
    const double share = dot(steps[i].grad, direction) / dot(steps[i].at, steps[i].grad);
    direction = plus_scaled(std::move(direction), shares[i] - share, steps[i].at);
  }
  return direction;
}

// Of a convex function. The line search reads only slopes, which float32 gives well where
// differences of the function's values would be lost in rounding.
Vector minimize(Vector start, const std::function<Vector(const Vector&)>& gradient) {
  constexpr std::size_t kRemembered = 8;
  constexpr int kMaxSteps = 500;
  constexpr int kMaxTries = 20;
  constexpr double kTolerance = 1e-3;
  Point point{.at = {}, .grad = gradient(start)};
  point.at = std::move(start);
  const double enough = kTolerance * kTolerance * dot(point.grad, point.grad);
  std::deque<Point> steps;
  for (int i = 0; i < kMaxSteps && dot(point.grad, point.grad) > enough; ++i) {
    const Vector direction = descent_direction(point.grad, steps);
    const double slope = dot(point.grad, direction);
    Point next;
    double length = 1;
    for (int tries = 0; tries < kMaxTries; ++tries) {
      next.at = plus_scaled(point.at, length, direction);
      next.grad = gradient(next.at);
      const double next_slope = dot(next.grad, direction);
      if (next_slope < -0.5 * slope) break;
      length *= slope / (slope - next_slope);
    }
    Point step{plus_scaled(next.at, -1, point.at), plus_scaled(next.grad, -1, point.grad)};
    if (!(dot(step.at, step.grad) > 0)) break;  // only rounding is left
    steps.push_back(std::move(step));
    if (steps.size() > kRemembered) steps.pop_front();
    point = std::move(next);
  }
  return point.at;
}

Vector column_means(const Tensor& x) {
  const Tensor shares = Tensor::full({{1, x.rows()}}, 1 / static_cast<double>(x.rows()));
  return matmul(shares, x).to_vector<double>();
}

}  // namespace

Tensor logistic_regression(const Tensor& x, const Tensor& targets, double c, const Tensor& unseen) {
  const NoGrad no_grad;
  const std::int64_t width = x.cols();
  const std::int64_t columns = targets.cols();
  const auto rows = static_cast<double>(x.rows());
  // The intercept is free, so centring x changes no prediction. It and `scale`, a guess at the
  // curvature along each unknown, make the problem much rounder. Row `width` is the intercepts.
  const Vector means = column_means(x);
  const Vector shares = column_means(targets);
  const double variance = std::max(1 - dot(means, means), 0.0) / static_cast<double>(width);
  Vector scale((width + 1) * columns);
  Vector start(scale.size());
  for (std::int64_t col = 0; col < columns; ++col) {
    const double share = std::clamp(shares[col], 0.01 / rows, 1 - 0.01 / rows);
    const double curvature = c * rows * share * (1 - share);
    for (std::int64_t row = 0; row <= width; ++row) {
      scale[row * columns + col] = 1 / std::sqrt(1 + curvature * (row < width ? variance : 1));
    }
    start[width * columns + col] = std::log(share / (1 - share)) / scale[width * columns + col];
  }

  const auto predict = [&](const Tensor& inputs, const Vector& unknowns, Activation activation) {
    std::vector<float> weights(width * columns);
    std::vector<float> bias(columns);
    for (std::int64_t i = 0; i < std::ssize(unknowns); ++i) {
      const double value = unknowns[i] * scale[i];
      if (i < width * columns) weights[i] = static_cast<float>(value);
      bias[i % columns] +=
          static_cast<float>(i < width * columns ? -means[i / columns] * value : value);
    }
    return matmul(inputs, Tensor::of(weights, {width, columns}),
                  {.epilogue = {.bias = Tensor::of(bias), .activation = activation}});
  };
  const auto gradient = [&](const Vector& unknowns) {
    const Tensor errors = sub(predict(x, unknowns, Activation::kSigmoid), targets);
    const Vector mean_errors = column_means(errors);
    Vector grad = matmul(x, errors, {.trans_a = true}).to_vector<double>();
    grad.resize(unknowns.size());
    for (std::int64_t i = 0; i < std::ssize(grad); ++i) {
      const double total = mean_errors[i % columns] * rows;
      grad[i] = scale[i] * (i < width * columns ? c * (grad[i] - means[i / columns] * total) +
                                                      unknowns[i] * scale[i]
                                                : c * total);
    }
    return grad;
  };
  return predict(unseen, minimize(std::move(start), gradient), Activation::kNone);
}

}  // namespace nearhop
