// FastRP (Chen, Sultan, Tian, Chen and Skiena, 2019): a random projection of the third and fourth
// powers of the transition matrix, in which hubs count for less.
#include <nearhop/jobs/embed/steps.h>
#include <nearhop/ops/concat/concat.h>
#include <nearhop/ops/elementwise/elementwise.h>
#include <nearhop/ops/elementwise/functions.h>
#include <nearhop/ops/matmul/matmul.h>

#include <array>
#include <cmath>

namespace nearhop {
namespace {

// A float32 vector on the CPU. Most degrees are small, and those have their powers found once.
Tensor degree_powers(const Workspace& work, double exponent) {
  const auto power = [=](std::size_t degree) {
    return std::pow(std::max<std::size_t>(degree, 1), exponent);
  };
  std::array<double, 32> of_small{};
  for (std::size_t degree = 0; degree < of_small.size(); ++degree)
    of_small.at(degree) = power(degree);
  const std::vector<double> powers =
      work.edges().map_rows(work.layout(), [&](const SparseRow& row) {
        return row.src.size() < of_small.size() ? of_small.at(row.src.size())
                                                : power(row.src.size());
      });
  return Tensor::borrow(powers.data(), {{std::ssize(powers)}, DType::kFloat64}).to(DType::kFloat32);
}

TallMatrix projection(Workspace& work, const MethodSettings& settings) {
  const double exponent = settings.numbers.at("degree_exponent");
  const double fourth_weight = settings.numbers.at("fourth_power_weight");
  // Without loops, a node that no path of three edges leads to would get nothing.
  const SparseMatrix transition = work.graph().size().directed
                                      ? transition_matrix(work, mean_weight(work))
                                      : transition_matrix(work);
  TallMatrix third = random_matrix(work, settings.seed, degree_powers(work, exponent));
  third = work.multiply(std::move(third), {{&transition}, {&transition}, {&transition}});
  TallMatrix fourth = work.multiply(third, {{&transition}});
  return work.map(std::move(fourth), [&](std::int64_t begin, Tensor block) {
    Tensor nearer = unit_rows(third.rows(begin, begin + block.rows()));
    return unit_rows(scaled_sum(1, std::move(nearer), fourth_weight, unit_rows(std::move(block))));
  });
}

// All rows share a large part, from the walk's stationary distribution, which tells none apart. A
// row's squared length is 1, or 0 for one that stays zero, and so serves as its weight in the mean.
TallMatrix centered(Workspace& work, TallMatrix x) {
  const Tensor totals = work.sum(x, [](std::int64_t /*begin*/, const Tensor& block) {
    const Tensor weights = row_squares(block);
    return concat({matmul(weights, block, {.trans_a = true}), sum(weights).view({1, 1})}, 1);
  });
  const std::int64_t dim = work.shape().cols();
  const double count = std::max(totals.narrow(1, dim, 1).item(), 1.0);
  const Tensor shift =
      mul(totals.narrow(1, 0, dim), -1 / count).to(DType::kFloat32).to(work.device());
  return work.map(std::move(x), [&](std::int64_t /*begin*/, Tensor block) {
    const Tensor weights = row_squares(block);
    return unit_rows(matmul(weights, shift, {.epilogue = {.addend = std::move(block)}}));
  });
}

}  // namespace

EmbedMethod fastrp_method() {
  constexpr auto kReal = MethodParameter::Kind::kReal;
  return {.name = "fastrp",
          .parameters = {{"degree_exponent", "A node's random vector is times its degree to this",
                          kReal, -0.2, -1, 1},
                         {"fourth_power_weight", "Of four hops, where three hops count 1", kReal, 4,
                          0, 1e6}},
          .runs_on_gpu = true,
          .run_in_tiles =
              [](Workspace& work, const MethodSettings& settings) {
                return centered(work, projection(work, settings));
              },
          .num_tall = 2,
          .num_sparse = 1};
}

}  // namespace nearhop
