// ProNE (Zhang, Dong, Wang, Tang and Ding, 2019): a truncated SVD of the edges' log-probabilities,
// and then a spectral filter that spreads the result over each node's surroundings.
#include <nearhop/engine/parallel.h>
#include <nearhop/jobs/embed/decompositions.h>
#include <nearhop/jobs/embed/steps.h>
#include <nearhop/ops/elementwise/elementwise.h>
#include <nearhop/ops/matmul/matmul.h>

#include <array>
#include <cmath>

namespace nearhop {
namespace {

// The paper's filter is 1 - exp(-theta ((L - mu)^2 / 2 - 1)), for L = 1 - P, mu = 0.2 and
// theta = 0.5, and takes 18 products with P there. Ours is that times (1 + P) / 2. These are the
// coefficients of 1, P, ... P^4 in its Chebyshev interpolant, which is within 0.002 on [-1, 1].
constexpr std::array kFilter{-0.2024738, -0.4788751, -0.1596645, 0.1635893, 0.0463324};
// Of the singular values in the result. The paper has 0.5, which scores lower on sparse graphs.
constexpr double kFinalPower = 0.75;

// The entry for an edge j -> i is log(w / degree[i]) - log(noise[j]). A node's noise is its share
// of the walks of one step that end at it, to the power of 3/4 as in word2vec.
struct LogTerms {
  std::vector<float> of_dst;
  std::vector<float> of_src;
};

std::vector<float> negative_logs(const std::vector<double>& values, double total) {
  std::vector<float> logs(values.size());
  parallel_each(std::ssize(values), 16, [&](std::int64_t i) {
    logs[i] = values[i] > 0 ? static_cast<float>(-std::log(values[i] / total)) : 0;
  });
  return logs;
}

LogTerms log_terms(Workspace& work) {
  const SparseMatrix& reversed = work.reversed_edges();
  const std::vector<double> degree =
      work.with_ghosts(work.edges().map_rows(work.layout(), &SparseRow::total_weight));
  std::vector<double> noise = reversed.sum_rows(work.layout(), [&](const SparseRow& row) {
    double share = 0;
    for (std::size_t i = 0; i < row.src.size(); ++i) {
      if (row.weight(i) > 0) share += row.weight(i) / degree[row.src[i]];
    }
    return share;
  });
  parallel_each(std::ssize(noise), 16,
                [&](std::int64_t i) { noise[i] = std::pow(noise[i], 0.75); });
  const double total = work.total(noise);
  noise = work.with_ghosts(std::move(noise));
  return {negative_logs(degree, 1), negative_logs(noise, total)};
}

SparseMatrix log_matrix(const Workspace& work, const SparseMatrix& edges,
                        const std::vector<float>& of_row, const std::vector<float>& of_column) {
  return work.reweighted(edges, [&](const SparseRow& row, float* weights) {
    for (std::size_t i = 0; i < row.src.size(); ++i) {
      weights[i] = of_row[row.node] + of_column[row.src[i]];
    }
    if (row.weights == nullptr) return;
    for (std::size_t i = 0; i < row.src.size(); ++i) {
      weights[i] = row.weights[i] > 0 ? weights[i] + std::log(row.weights[i]) : 0;
    }
  });
}

// A graph has no more directions than nodes. A few spare random columns are enough to find them
// all, and the others become zeros.
Tensor useful_columns(const Workspace& work, const Tensor& block) {
  constexpr std::int64_t kSpareColumns = 16;
  return block.narrow(1, 0, std::min(block.cols(), work.graph().size().num_nodes + kSpareColumns));
}

// Only its upper triangle is needed, so each strip of rows begins at the diagonal.
Tensor gram_of(Workspace& work, const TallMatrix& x) {
  return work.sum(x, [&](std::int64_t /*begin*/, const Tensor& whole) {
    constexpr std::int64_t kStripRows = 48;
    const Tensor block = useful_columns(work, whole);
    const std::int64_t dim = block.cols();
    Tensor gram = Tensor::zeros({{dim, dim}}, block.device());
    for (std::int64_t first = 0; first < dim; first += kStripRows) {
      const Tensor right = block.narrow(1, first, dim - first);
      const Tensor left = right.narrow(1, 0, std::min(kStripRows, dim - first));
      gram.narrow(0, first, left.cols())
          .narrow(1, first, right.cols())
          .copy_from(matmul(left, right, {.trans_a = true}));
    }
    return gram;
  });
}

TallMatrix orthonormal(Workspace& work, TallMatrix x) {
  const Tensor basis = work.agreed(orthonormal_basis(gram_of(work, x), work.shape().cols()));
  return work.map(std::move(x), [&](std::int64_t /*begin*/, const Tensor& block) {
    return matmul(useful_columns(work, block), basis);
  });
}

// For x = U S V^T: U S^power, with rows of length 1.
TallMatrix factor(Workspace& work, TallMatrix x, double power) {
  const Tensor basis = work.agreed(singular_basis(gram_of(work, x), power, work.shape().cols()));
  return work.map(std::move(x), [&](std::int64_t /*begin*/, const Tensor& block) {
    return unit_rows(matmul(useful_columns(work, block), basis));
  });
}

// The same with a power of 0.5, for `product`, the matrix times the orthonormal `right`. But a node
// with no edges into it has no row in the matrix, and takes the factor of its column instead, which
// is in one space with the rows of the nodes that it links to.
TallMatrix directed_factor(Workspace& work, TallMatrix product, const TallMatrix& right) {
  const Tensor gram = gram_of(work, product);
  const Tensor row_basis = work.agreed(singular_basis(gram, 0.5, work.shape().cols()));
  const Tensor column_basis = work.agreed(singular_basis(gram, 1.5, work.shape().cols()));
  return work.map(std::move(product), [&](std::int64_t begin, const Tensor& block) {
    Tensor of_row = unit_rows(matmul(useful_columns(work, block), row_basis));
    const Tensor right_block = right.rows(begin, begin + block.rows());
    Tensor of_column = unit_rows(matmul(useful_columns(work, right_block), column_basis));
    Tensor has_no_row =
        sub(Tensor::full({{block.rows(), 1}}, 1, block.device()), row_squares(of_row));
    return add(std::move(of_row), mul(std::move(of_column), std::move(has_no_row)));
  });
}

// A randomised SVD by subspace iteration (Halko, Martinsson and Tropp, 2011).
TallMatrix factorize(Workspace& work, const MethodSettings& settings) {
  LogTerms terms = log_terms(work);
  const SparseMatrix matrix = log_matrix(work, work.edges(), terms.of_dst, terms.of_src);
  const SparseMatrix transposed =
      log_matrix(work, work.reversed_edges(), terms.of_src, terms.of_dst);
  terms = {};
  TallMatrix x = work.multiply(random_matrix(work, settings.seed), {{&transposed}});
  x = orthonormal(work, std::move(x));
  for (std::int64_t i = 0; i < settings.whole("power_iterations"); ++i) {
    x = work.multiply(std::move(x), {{&matrix}, {&transposed}});
    x = orthonormal(work, std::move(x));
  }
  if (work.graph().size().directed) return directed_factor(work, work.multiply(x, {{&matrix}}), x);
  x = work.multiply(std::move(x), {{&matrix}});
  return factor(work, std::move(x), 0.5);
}

// P filter(P) x, where P is the transition matrix with loops.
TallMatrix propagate(Workspace& work, TallMatrix x) {
  const SparseMatrix transition = transition_matrix(work, mean_weight(work));
  // Horner's rule, with each partial sum divided by its lowest coefficient.
  std::vector<Product> chain;
  for (std::size_t power = kFilter.size() - 1; power > 0; --power) {
    chain.push_back({&transition, kFilter.at(power) / kFilter.at(power - 1), true});
  }
  chain.push_back({&transition});
  x = work.multiply(std::move(x), chain);
  return factor(work, std::move(x), kFinalPower);
}

}  // namespace

EmbedMethod prone_method() {
  return {.name = "prone",
          .parameters = {{.name = "power_iterations",
                          .help = "Refinements of the randomised SVD",
                          .default_value = 2,
                          .high = 100}},
          .runs_on_gpu = true,
          .run_in_tiles =
              [](Workspace& work, const MethodSettings& settings) {
                return propagate(work, factorize(work, settings));
              },
          .num_tall = 3,
          .num_sparse = 2};
}

}  // namespace nearhop
