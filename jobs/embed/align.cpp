#include <nearhop/datasets/embedding/shards.h>
#include <nearhop/datasets/text.h>
#include <nearhop/engine/check.h>
#include <nearhop/jobs/embed/align.h>
#include <nearhop/jobs/embed/decompositions.h>
#include <nearhop/jobs/embed/steps.h>
#include <nearhop/jobs/embed/together.h>
#include <nearhop/ops/elementwise/elementwise.h>
#include <nearhop/ops/matmul/matmul.h>

#include <bit>
#include <set>

namespace nearhop {
namespace {

constexpr std::size_t kMostMoved = 10;
// 1 - cosine is at most 2, but for rounding.
constexpr float kBeyondDrift = 3;

// A format with no place for sides, as word2vec's, has them in front of its ids.
std::optional<NodeId> find_node(const Ids& ids, const IdVectors& part, std::size_t row) {
  const std::string_view id = part.ids[row];
  if (!part.sides.empty() || !ids.is_bipartite()) {
    return ids.find(id, part.sides.empty() ? Side::kSource : part.sides[row]);
  }
  const std::size_t colon = id.find(':');
  const auto* const side = std::ranges::find(kSideNames, id.substr(0, colon));
  if (colon == std::string_view::npos || side == kSideNames.end()) return {};
  return ids.find(id.substr(colon + 1), static_cast<Side>(side - kSideNames.begin()));
}

// Between unit vectors, half the squared distance is 1 - cosine, and stays exact near 0.
void measure(const Tensor& x, const Tensor& unit_previous, float* drift) {
  const Tensor squares = row_squares(sub(unit_rows(x), unit_previous));
  std::transform(squares.data<float>(), squares.data<float>() + squares.numel(), drift,
                 [](float square) { return square / 2; });
}

// The drift that would be at `place` if those of all ranks were sorted. It is found by halving the
// range of its bits, which have the order of their floats, so that no rank need hold them all.
float drift_at(const Ranks& ranks, const std::vector<float>& own, std::int64_t place) {
  std::uint32_t low = 0;
  for (auto high = std::bit_cast<std::uint32_t>(kBeyondDrift); low < high;) {
    const std::uint32_t middle = low + (high - low) / 2;
    const std::int64_t count = std::ranges::count_if(
        own, [bound = std::bit_cast<float>(middle)](float drift) { return drift <= bound; });
    if (ranks.all_reduce(count) > place) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return std::bit_cast<float>(low);
}

// `farthest` has this rank's negated drifts, and their nodes. A tie goes to the lower node.
std::vector<std::pair<std::string, double>> most_moved(
    std::set<std::pair<float, std::int64_t>> farthest, const InputGraph& graph) {
  const Ranks& ranks = graph.ranks();
  std::vector<std::pair<std::string, double>> moved;
  while (moved.size() < kMostMoved) {
    const double own = farthest.empty() ? -1 : -farthest.begin()->first;
    const double drift = ranks.all_reduce(own, AllReduce::kMax);
    if (drift < 0) break;
    const std::int64_t row = own == drift ? farthest.begin()->second : -1;
    const std::int64_t node = row < 0 ? kMaxNodes : graph.whole_number(row);
    std::string id;
    if (node == ranks.all_reduce(node, AllReduce::kMin)) {
      id = graph.ids(row, row + 1)[0];
      farthest.erase(farthest.begin());
    }
    moved.emplace_back(fmt::format("{}", fmt::join(ranks.all_gather(id), "")), drift);
  }
  return moved;
}

}  // namespace

Alignment::Alignment(const std::filesystem::path& path, const InputGraph& graph, std::int64_t dim,
                     const Layout& layout)
    : name_(path.string()), is_shared_(graph.num_own()) {
  const Shape shape{graph.num_own(), dim};
  previous_ = layout.in_files()
                  ? TallMatrix::create(layout.folder / matrix_file_name("previous", 0), shape, dim)
                  : TallMatrix(Tensor::zeros({shape}));
  const Ranks& ranks = graph.ranks();
  check_together(ranks, [&] { read(path, graph.ids(0, shape.rows()), layout); });
  const std::int64_t rows = drift_.shared + drift_.removed;
  drift_.shared = ranks.all_reduce(drift_.shared);
  drift_.removed = rows - drift_.shared;
  drift_.added = graph.size().num_nodes - drift_.shared;
  check_together(ranks, [&] {
    require<FileError>(drift_.shared > 0, name_,
                       "cannot align to it: none of its {} ids is in this graph", drift_.removed);
  });
  if (ranks.is_first()) drift_.previous = describe_embedding(path);
}

void Alignment::read(const std::filesystem::path& path, const Ids& ids, const Layout& layout) {
  const std::int64_t dim = previous_.shape().cols();
  for (std::int64_t node = 1; node < ids.size(); ++node) {
    require(node == ids.num_sources() || id_precedes(ids[node - 1], ids[node]), "embed",
            "to align, the graph's ids must be in order, and that of node {} is not", node);
  }
  const auto check = [&](const IdVectors& part) {
    require<FileError>(part.vectors.cols() == dim, name_,
                       "cannot align to it: expected vectors of {} numbers, found {}", dim,
                       part.vectors.cols());
    require<FileError>(part.sides.empty() || ids.is_bipartite(), name_,
                       "cannot align to it: it is of a bipartite graph, and this one is not");
    take(part, ids);
  };
  read_embedding(path, check, layout.folder);
}

// Both are usually sorted by id, so rows go in long runs.
void Alignment::take(const IdVectors& part, const Ids& ids) {
  std::vector<std::int64_t> nodes(part.ids.size());
  for (std::size_t row = 0; row < nodes.size(); ++row) {
    const std::int64_t node = nodes[row] = find_node(ids, part, row).value_or(-1);
    ++(node < 0 ? drift_.removed : drift_.shared);
    if (node < 0) continue;
    if (is_shared_[node]) {
      fail<FileError>(name_, "cannot align to it: it has the id {} twice", excerpt(part.ids[row]));
    }
    is_shared_[node] = true;
  }
  for (std::int64_t begin = 0, end = 1; begin < std::ssize(nodes); begin = end++) {
    if (nodes[begin] < 0) continue;
    while (end < std::ssize(nodes) && nodes[end] == nodes[end - 1] + 1) ++end;
    previous_.write(nodes[begin], 0, part.vectors.narrow(0, begin, end - begin));
  }
}

TallMatrix Alignment::apply(Workspace& work, TallMatrix x) {
  const Tensor rotation =
      work.agreed(closest_rotation(work.sum(x, [&](std::int64_t begin, const Tensor& block) {
        return matmul(block, previous_.rows(begin, begin + block.rows()), {.trans_a = true});
      })));
  std::vector<float> unaligned(is_shared_.size());
  std::vector<float> aligned(is_shared_.size());
  x = work.map(std::move(x), [&](std::int64_t begin, const Tensor& block) {
    const Tensor previous = unit_rows(previous_.rows(begin, begin + block.rows()));
    Tensor rotated = matmul(block, rotation);
    measure(block, previous, &unaligned[begin]);
    measure(rotated, previous, &aligned[begin]);
    return rotated;
  });
  previous_ = {};
  summarize(unaligned, std::move(aligned), work.graph());
  return x;
}

void Alignment::summarize(const std::vector<float>& unaligned, std::vector<float> aligned,
                          const InputGraph& graph) {
  const Ranks& ranks = graph.ranks();
  check_together(ranks, [&] {
    require<FileError>(
        std::ranges::all_of(aligned, [](float drift) { return drift < kBeyondDrift; }), name_,
        "cannot align to it: its numbers are too large");
  });
  std::set<std::pair<float, std::int64_t>> farthest;
  std::size_t count = 0;
  for (std::int64_t node = 0; node < std::ssize(aligned); ++node) {
    if (!is_shared_[node]) continue;
    const float drift = aligned[count++] = aligned[node];
    drift_.mean += drift / static_cast<double>(drift_.shared);
    drift_.mean_unaligned += unaligned[node] / static_cast<double>(drift_.shared);
    ++drift_.histogram.at(std::min(static_cast<int>(drift / 2 * Drift::kBins), Drift::kBins - 1));
    if (farthest.size() == kMostMoved && -drift >= farthest.rbegin()->first) continue;
    farthest.emplace(-drift, node);
    if (farthest.size() > kMostMoved) farthest.erase(std::prev(farthest.end()));
  }
  aligned.resize(count);
  drift_.mean = ranks.all_reduce(drift_.mean);
  drift_.mean_unaligned = ranks.all_reduce(drift_.mean_unaligned);
  for (std::int64_t& bin : drift_.histogram) bin = ranks.all_reduce(bin);
  drift_.most_moved = most_moved(std::move(farthest), graph);
  drift_.median = drift_at(ranks, aligned, drift_.shared / 2);
  drift_.p95 = drift_at(ranks, aligned, drift_.shared * 95 / 100);
}

}  // namespace nearhop
