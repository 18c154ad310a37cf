#include <nearhop/engine/random.h>
#include <nearhop/jobs/embed/steps.h>
#include <nearhop/ops/elementwise/elementwise.h>
#include <nearhop/ops/elementwise/functions.h>
#include <nearhop/ops/elementwise/row_dots.h>

#include <cmath>
#include <cstring>

namespace nearhop {
namespace {

// Four numbers come from each hash.
Tensor random_rows(const Ids& ids, RandomKey key, std::int64_t dim) {
  const std::int64_t num_hashes = ceil_div(dim, 4);
  Tensor rows = Tensor::empty({{ids.size(), dim}});
  auto* values = rows.mutable_data<float>();
  std::vector<std::int16_t> draws(4 * num_hashes);
  for (std::int64_t node = 0; node < ids.size(); ++node) {
    const RandomKey own = key.fork(ids.hash(node));
    for (std::int64_t i = 0; i < num_hashes; ++i) {
      const std::uint64_t bits = own.bits(i);
      std::memcpy(&draws[4 * i], &bits, sizeof bits);
    }
    for (std::int64_t col = 0; col < dim; ++col) {
      *values++ = (static_cast<float>(draws[col]) + 0.5F) * 0x1p-15F;
    }
  }
  return rows;
}

}  // namespace

Tensor row_squares(const Tensor& x) { return row_dots(x, x); }

Tensor unit_rows(Tensor x) {
  constexpr double kLeastSquare = 1e-36;
  Tensor lengths = sqrt(clamp(row_squares(x), kLeastSquare, INFINITY));
  return div(std::move(x), std::move(lengths));
}

TallMatrix random_matrix(Workspace& work, std::uint64_t seed, const Tensor& scales) {
  return work.generate([&](std::int64_t begin, std::int64_t end) {
    Tensor rows = random_rows(work.graph().ids(begin, end), RandomKey(seed), work.shape().cols());
    return scales.defined() ? mul(std::move(rows), scales.narrow(0, begin, end - begin))
                            : std::move(rows);
  });
}

double mean_weight(const Workspace& work) {
  if (!work.graph().size().weighted) return 1;
  const std::vector<double> totals = work.edges().map_rows(work.layout(), &SparseRow::total_weight);
  const auto mean =
      static_cast<float>(work.total(totals) / static_cast<double>(work.graph().size().num_edges));
  return mean > 0 ? mean : 1;
}

SparseMatrix transition_matrix(const Workspace& work, std::optional<double> loop_weight) {
  const auto normalize = [](const SparseRow& row, float* weights) {
    const double total = row.total_weight();
    const double scale = total > 0 ? 1 / total : 0;
    for (std::size_t i = 0; i < row.src.size(); ++i) {
      weights[i] = static_cast<float>(row.weight(i) * scale);
    }
  };
  return work.reweighted(work.edges(), normalize, loop_weight);
}

}  // namespace nearhop
