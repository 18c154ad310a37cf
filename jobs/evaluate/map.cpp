// The forces are those of UMAP (McInnes, Healy and Melville) with a = b = 1: each point is drawn to
// its neighbours by cosine, and pushed away from random others.
#include <nearhop/engine/random.h>
#include <nearhop/jobs/evaluate/map.h>
#include <nearhop/jobs/evaluate/vectors.h>
#include <nearhop/ops/matmul/matmul.h>

#include <cmath>
#include <numeric>

namespace nearhop {
namespace {

using Spot = std::array<double, 2>;

constexpr std::int64_t kNeighbors = 8;
constexpr int kRounds = 200;
constexpr int kPushes = 4;  // for each pull

std::vector<std::vector<std::int64_t>> neighbors_of(const Tensor& unit) {
  const std::int64_t count = unit.rows();
  std::vector<std::vector<std::int64_t>> neighbors(count);
  std::vector<std::int64_t> others(count - 1);
  const auto nearest = others.begin() + std::clamp<std::int64_t>(count / 5, 1, kNeighbors);
  constexpr std::int64_t kBlock = 128;
  for (std::int64_t first = 0; first < count; first += kBlock) {
    const Tensor cosines = linear(unit.narrow(0, first, std::min(kBlock, count - first)), unit);
    for (std::int64_t i = 0; i < cosines.rows(); ++i) {
      const float* const cosine = cosines.data<float>() + i * count;
      std::iota(others.begin(), others.end(), 0);
      if (first + i < count - 1) others[first + i] = count - 1;
      std::ranges::partial_sort(others, nearest, std::greater(),
                                [&](std::int64_t other) { return cosine[other]; });
      neighbors[first + i].assign(others.begin(), nearest);
    }
  }
  return neighbors;
}

// Both axes by one factor, so that shapes are kept.
void fit_in_unit_square(std::vector<Spot>& points) {
  Spot middle{};
  double extent = 1e-9;
  for (std::size_t axis = 0; axis < 2; ++axis) {
    const auto [low, high] = std::ranges::minmax(points, {}, [&](Spot p) { return p[axis]; });
    middle[axis] = (low[axis] + high[axis]) / 2;
    extent = std::max(extent, high[axis] - low[axis]);
  }
  for (auto& [x, y] : points) {
    x = 0.5 + (x - middle[0]) / extent;
    y = 0.5 + (y - middle[1]) / extent;
  }
}

}  // namespace

std::vector<Spot> map_in_plane(const Tensor& vectors) {
  const std::int64_t count = vectors.rows();
  std::vector<Spot> points(count, {0.5, 0.5});
  if (count < 2) return points;
  const auto neighbors = neighbors_of(unit_vectors(vectors));
  const RandomKey key(0);
  std::uint64_t draws = 0;
  for (Spot& point : points) point = {key.uniform(draws++), key.uniform(draws++)};

  for (int round = 0; round < kRounds; ++round) {
    const double rate = 1 - static_cast<double>(round) / kRounds;
    // Weak pushes at first let each cluster gather in one place.
    const int pushes = round < kRounds / 4 ? 1 : kPushes;
    for (std::int64_t i = 0; i < count; ++i) {
      for (const std::int64_t neighbor : neighbors[i]) {
        for (int push = 0; push <= pushes; ++push) {
          Spot& other = points[push == 0 ? neighbor : key.below(draws++, count)];
          const Spot apart{points[i][0] - other[0], points[i][1] - other[1]};
          const double square = apart[0] * apart[0] + apart[1] * apart[1];
          const double force = (push == 0 ? -0.5 : 1 / (0.01 + square)) / (1 + square);
          for (std::size_t axis = 0; axis < 2; ++axis) {
            const double step = rate * std::clamp(force * apart[axis], -2.0, 2.0);
            points[i][axis] += step;
            if (push == 0) other[axis] -= step;
          }
        }
      }
    }
  }
  fit_in_unit_square(points);
  return points;
}

}  // namespace nearhop
