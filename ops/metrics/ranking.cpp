#include <nearhop/engine/autocast.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/ops/index/gather.h>
#include <nearhop/ops/matmul/matmul.h>
#include <nearhop/ops/metrics/counting.h>
#include <nearhop/ops/metrics/ranking.h>

#include <numeric>

namespace nearhop {
namespace {

constexpr std::string_view kRecall = "recall_at_k";

// The k items with the highest scores, in no order. NaN is never among them.
template <class T>
std::vector<NodeId> best_items(std::span<const T> scores, std::int64_t k) {
  const auto is_better = [&](NodeId a, NodeId b) {
    return scores[a] > scores[b] || (scores[a] == scores[b] && a < b);
  };
  const auto count = static_cast<NodeId>(scores.size());
  std::vector<NodeId> heap;  // the worst is on top
  NodeId item = 0;
  for (; item < count && std::ssize(heap) < k; ++item) {
    if (!std::isnan(scores[item])) heap.push_back(item);
  }
  std::ranges::make_heap(heap, is_better);
  while (item < count) {
    // Hardly any item beats the worst, so nearly all time goes into this search.
    const T worst = scores[heap.front()];
    const auto next = std::find_if(scores.begin() + item, scores.end(),
                                   [worst](T score) { return score > worst; });
    if (next == scores.end()) break;
    item = static_cast<NodeId>(next - scores.begin());
    std::ranges::pop_heap(heap, is_better);
    heap.back() = item++;
    std::ranges::push_heap(heap, is_better);
  }
  return heap;
}

// `wanted` is sorted, and not empty.
template <class T>
double recall_of(std::span<const T> scores, std::span<const NodeId> wanted, std::int64_t k) {
  const auto found = std::ranges::count_if(
      best_items(scores, k), [&](NodeId item) { return std::ranges::binary_search(wanted, item); });
  std::int64_t distinct = 1;
  for (std::size_t i = 1; i < wanted.size(); ++i) distinct += wanted[i] != wanted[i - 1] ? 1 : 0;
  return static_cast<double>(found) / static_cast<double>(distinct);
}

// Rivals that serve one score are counted, which is far cheaper than sorting them.
template <class T>
double rank_among(std::span<const T> rivals, double score) {
  std::int64_t halves = 0;
  std::int64_t unordered = 0;
  for (const T rival : rivals) {
    halves += (rival > score ? 1 : 0) + (rival >= score ? 1 : 0);
    unordered += std::isnan(rival) ? 1 : 0;
  }
  return unordered > 0 ? kNotANumber : 1 + static_cast<double>(halves) / 2;
}

Graph pairs_on_host(std::string_view name, const Graph& graph, const Tensor& users,
                    const Tensor& items) {
  require(graph.num_src() == items.rows() && graph.num_dst() == users.rows(), kRecall,
          "{} must lead from {} items to {} users, found {} sources and {} destinations", name,
          items.rows(), users.rows(), graph.num_src(), graph.num_dst());
  return graph.to(Device{});
}

}  // namespace

double mean_reciprocal_rank(const Tensor& positive, const Tensor& negative) {
  constexpr std::string_view kName = "mean_reciprocal_rank";
  require_real(kName, "positive", positive);
  require_real(kName, "negative", negative);
  const std::int64_t rows = positive.rows();
  require(positive.rank() > 0 && positive.cols() == 1 && rows > 0, kName,
          "positive must be a vector that is not empty, found shape {}", positive.shape());
  const bool is_shared = negative.rank() == 1;
  require(is_shared || (negative.rank() == 2 && negative.rows() == rows), kName,
          "negative must be [rivals] or [{}, rivals], found shape {}", rows, negative.shape());
  const auto scores = positive.to_vector<double>();
  if (has_nan(scores)) return kNotANumber;

  double total = 0;
  if (is_shared) {
    auto rivals = negative.to_vector<double>();
    if (has_nan(rivals)) return kNotANumber;
    std::ranges::sort(rivals);
    for (const double score : scores)
      total += 1 / (1 + static_cast<double>(rivals.size()) - count_below(rivals, score));
  } else {
    const Tensor rivals = widened(negative.detach().to(Device{}));
    dispatch_float(rivals.dtype(), [&]<class T>() {
      for (std::int64_t row = 0; row < rows; ++row)
        total += 1 / rank_among<T>(
                         {rivals.matrix().row<T>(row), static_cast<std::size_t>(rivals.cols())},
                         scores[row]);
    });
  }
  return total / static_cast<double>(rows);
}

double recall_at_k(const Tensor& users, const Tensor& items, const Graph& held_out,
                   const Graph& excluded, std::int64_t k) {
  require_real(kRecall, "users", users);
  require_real(kRecall, "items", items);
  require(users.rank() == 2, kRecall, "users must be [users, width], found shape {}",
          users.shape());
  require_spec(kRecall, "items", items, {{items.rows(), users.cols()}, users.dtype()});
  require(k > 0, kRecall, "k must be positive, found {}", k);
  const bool excludes = excluded.num_edges() > 0;
  const Graph wanted_pairs = pairs_on_host("held_out", held_out, users, items);
  const Graph seen_pairs = excludes ? pairs_on_host("excluded", excluded, users, items) : Graph();
  const CsrView wanted(wanted_pairs.structure());
  const CsrView seen(seen_pairs.structure());

  std::vector<std::int64_t> tested;
  for (std::int64_t user = 0; user < wanted.num_dst; ++user) {
    if (wanted.degree(user) > 0) tested.push_back(user);
  }
  require(!tested.empty(), kRecall, "held_out has no edges");
  const Tensor queries = gather(widened(users.detach().to(Device{})), Tensor::of(tested));
  const Tensor keys = transpose(widened(items.detach().to(Device{})));

  constexpr std::int64_t kScoresPerBlock = 1 << 23;
  const std::int64_t num_items = items.rows();
  const std::int64_t block = std::max<std::int64_t>(kScoresPerBlock / num_items, 16);
  std::vector<double> recalls(tested.size());
  for (std::int64_t first = 0; first < queries.rows(); first += block) {
    Tensor scores = matmul(queries.narrow(0, first, std::min(block, queries.rows() - first)), keys);
    dispatch_float(scores.dtype(), [&]<class T>() {
      T* const all = scores.mutable_data<T>();
      parallel_each(scores.rows(), num_items, [&](std::int64_t i) {
        const std::int64_t user = tested[first + i];
        const std::span<T> own(all + i * num_items, num_items);
        if (excludes) {
          for (const NodeId item : seen.row(user)) own[item] = static_cast<T>(kNotANumber);
        }
        recalls[first + i] = recall_of<T>(own, wanted.row(user), k);
      });
    });
  }
  return std::accumulate(recalls.begin(), recalls.end(), 0.0) / static_cast<double>(recalls.size());
}

}  // namespace nearhop
