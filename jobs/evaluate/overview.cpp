#include <nearhop/jobs/evaluate/map.h>
#include <nearhop/jobs/evaluate/overview.h>

#include <bit>
#include <queue>
#include <set>

namespace nearhop {
namespace {

// The rows with the lowest keys so far.
class Lowest {
 public:
  explicit Lowest(std::int64_t count) : count_(count) {}

  void offer(std::uint64_t key, std::int64_t row) {
    if (std::ssize(kept_) == count_ && key >= kept_.top().first) return;
    kept_.emplace(key, row);
    if (std::ssize(kept_) > count_) kept_.pop();
  }
  void move_to(std::set<std::int64_t>& rows) {
    for (; !kept_.empty(); kept_.pop()) rows.insert(kept_.top().second);
  }

 private:
  std::int64_t count_;
  std::priority_queue<std::pair<std::uint64_t, std::int64_t>> kept_;
};

}  // namespace

Overview overview_of(const EmbeddingSource& embedding, const DegreeSource& degrees) {
  constexpr std::int64_t kRowsAtOnce = 1024;
  constexpr std::int64_t kMaxNumbers = 1 << 20;
  Overview overview;
  Lowest hubs(Overview::kHubs);
  Lowest others(std::clamp<std::int64_t>(kMaxNumbers / embedding.dim, 1, 2000));
  for (std::int64_t first = 0; first < embedding.rows; first += kRowsAtOnce) {
    const std::int64_t end = std::min(first + kRowsAtOnce, embedding.rows);
    const Ids ids = embedding.ids(first, end);
    std::int64_t i = 0;
    for (const std::uint64_t degree : degrees(first, end)) {
      const std::size_t bin = std::bit_width(degree);
      overview.degree_counts.resize(std::max(overview.degree_counts.size(), bin + 1));
      ++overview.degree_counts[bin];
      if (degree > 0) {
        hubs.offer(~degree, first + i);
        others.offer(ids.hash(i), first + i);
      }
      ++i;
    }
  }
  std::set<std::int64_t> rows;
  hubs.move_to(rows);
  others.move_to(rows);

  const Tensor vectors = Tensor::empty({{std::ssize(rows), embedding.dim}});
  for (const std::int64_t row : rows) {
    vectors.narrow(0, std::ssize(overview.sample), 1).copy_from(embedding.vectors(row, row + 1));
    const Ids id = embedding.ids(row, row + 1);
    overview.sample.push_back({std::string(id[0]), id.side(0), degrees(row, row + 1).front()});
  }
  const auto places = map_in_plane(vectors);
  for (std::size_t i = 0; i < places.size(); ++i) overview.sample[i].place = places[i];
  std::ranges::stable_sort(overview.sample, std::greater(), &MappedNode::degree);
  return overview;
}

}  // namespace nearhop
