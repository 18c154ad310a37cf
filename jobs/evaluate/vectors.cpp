#include <nearhop/engine/check.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/jobs/evaluate/evaluate.h>
#include <nearhop/jobs/evaluate/vectors.h>
#include <nearhop/ops/matmul/matmul.h>

#include <cmath>

namespace nearhop {
namespace {}  // namespace

RowsById::RowsById(const IdVectors& embedding) {
  const auto& [ids, sides, vectors] = embedding;
  require_float(kEvaluate, "vectors", vectors);
  require_spec(kEvaluate, "vectors", vectors, {{std::ssize(ids), vectors.cols()}, DType::kFloat32});
  require(vectors.cols() > 0, kEvaluate, "vectors must have at least one column");
  require(sides.empty() || sides.size() == ids.size(), kEvaluate,
          "sides must have an entry for each of the {} ids, found {}", ids.size(), sides.size());
  for (std::int64_t row = 0; row < std::ssize(ids); ++row) {
    auto& rows = sides_.at(sides.empty() ? 0 : static_cast<int>(sides[row]));
    require(rows.emplace(ids[row], row).second, kEvaluate, "the embedding has the id '{}' twice",
            ids[row]);
  }
}

std::optional<std::int64_t> RowsById::find(std::string_view id, Side side) const {
  const auto& rows = sides_.at(static_cast<int>(side));
  const auto found = rows.find(id);
  return found != rows.end() ? std::optional(found->second) : std::nullopt;
}

Tensor unit_vectors(const Tensor& vectors) {
  Tensor result = vectors.clone();
  auto* const values = result.mutable_data<float>();
  const std::int64_t width = result.cols();
  parallel_each(result.rows(), width, [=](std::int64_t index) {
    const std::span row(values + index * width, width);
    double squares = 0;
    for (const double value : row) squares += value * value;
    require(std::isfinite(squares), kEvaluate, "a vector holds a number that is not finite");
    const double scale = squares > 0 ? 1 / std::sqrt(squares) : 0;
    for (float& value : row) value = static_cast<float>(value * scale);
  });
  return result;
}

std::vector<Neighbor> nearest_neighbors(const IdVectors& embedding, std::string_view id,
                                        std::int64_t count, Side side) {
  require(count >= 0, kEvaluate, "count must not be negative, found {}", count);
  const std::optional<std::int64_t> own = RowsById(embedding).find(id, side);
  if (!own) {
    fail(kEvaluate, "the embedding has no {}id '{}'",
         embedding.sides.empty() && side == Side::kSource
             ? ""
             : fmt::format("{} ", kSideNames.at(static_cast<int>(side))),
         id);
  }
  const Tensor vectors = unit_vectors(embedding.vectors);
  const Tensor cosines = linear(vectors, vectors.narrow(0, *own, 1));
  const auto* const cosine = cosines.data<float>();
  std::vector<Neighbor> others;
  for (std::int64_t row = 0; row < vectors.rows(); ++row) {
    if (row != *own) others.push_back({row, std::clamp(cosine[row], -1.0F, 1.0F)});
  }
  count = std::min(count, std::ssize(others));
  std::ranges::partial_sort(others, others.begin() + count, {}, [](const Neighbor& other) {
    return std::pair(-other.cosine, other.row);
  });
  others.resize(count);
  return others;
}

}  // namespace nearhop
