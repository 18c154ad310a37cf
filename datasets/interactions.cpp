#include <nearhop/datasets/interactions.h>
#include <nearhop/datasets/npz_arrays.h>
#include <nearhop/datasets/number_rows.h>
#include <nearhop/graph/rewrite.h>
#include <nearhop/graph/transforms.h>
#include <nearhop/graph/validation.h>

namespace nearhop {
namespace {

std::optional<std::filesystem::path> test_file_beside(const std::filesystem::path& path) {
  constexpr std::string_view kSuffix = "train.npz";
  const std::string name = path.string();
  if (!name.ends_with(kSuffix)) return std::nullopt;
  for (const char* suffix : {"test.txt", "test.txt.gz"}) {
    std::filesystem::path test = name.substr(0, name.size() - kSuffix.size()) + suffix;
    if (std::error_code ignored; std::filesystem::exists(test, ignored)) return test;
  }
  return std::nullopt;
}

// Calls visit(rows, user, item) for each pair of the test file.
template <class Visit>
void read_pairs(const std::filesystem::path& path, NodeCounts limits, const Visit& visit) {
  for (NumberRows rows{LineReader(path)}; rows.next();) {
    const std::int64_t user = rows.whole(0, "a user", 0, limits.num_dst - 1);
    for (std::int64_t i = 1; i < std::ssize(rows.row()); ++i) {
      visit(rows, user, rows.whole(i, "an item", 0, limits.num_src - 1));
    }
  }
}

// A symmetric matrix does not say where its users end, but each edge joins a user to an item. If
// the nodes at the boundary have no edges, the test pairs may still settle it.
std::int64_t count_users(const Graph& graph, const std::filesystem::path& test) {
  const CsrView csr(graph.structure());
  std::int64_t fewest = 0;
  std::int64_t most = csr.num_dst;
  for (std::int64_t node = 0; node < csr.num_dst; ++node) {
    for (const std::int64_t other : csr.row(node)) {
      fewest = std::max(fewest, std::min(node, other) + 1);
      most = std::min(most, std::max(node, other));
    }
  }
  require(fewest <= most, "the matrix",
          "expected users first and then items, but nodes {} to {} have edges as both", most,
          fewest - 1);
  if (fewest == most) return most;
  read_pairs(test, {csr.num_dst - fewest, most},
             [&](const NumberRows& /*rows*/, std::int64_t user, std::int64_t item) {
               fewest = std::max(fewest, user + 1);
               most = std::min(most, csr.num_dst - item - 1);
             });
  require(fewest == most, "the matrix",
          "the number of users could be {} or {}; store it as users by items instead", fewest,
          most);
  return most;
}

Graph users_by_items(const Graph& matrix, const std::filesystem::path& test) {
  if (!matrix.is_square() || !matrix.is_symmetric()) return matrix;
  const std::int64_t num_users = count_users(matrix, test);
  const CsrView csr(matrix.structure());
  return build_by_rows({csr.num_src - num_users, num_users}, std::nullopt, csr.typical_degree(),
                       [&](std::int64_t user, const auto& emit) {
                         for (const NodeId node : csr.row(user)) emit(node - num_users, 1);
                       });
}

// Those of the test file, which must be new.
Graph read_test(const std::filesystem::path& path, const Graph& train) {
  const CsrView known(train.structure());
  const NodeCounts counts(known.num_src, known.num_dst);
  std::vector<std::int64_t> users;
  std::vector<std::int64_t> items;
  read_pairs(path, counts, [&](const NumberRows& rows, std::int64_t user, std::int64_t item) {
    if (std::ranges::binary_search(known.row(user), item)) {
      rows.lines().fail("user {} has item {} in the training matrix too", user, item);
    }
    users.push_back(user);
    items.push_back(item);
  });
  require<FileError>(!users.empty(), path.string(), "it lists no items");
  return merge_duplicates(Graph::from_edges(Tensor::of(items), Tensor::of(users), counts));
}

Graph both_directions(const Graph& train) {
  const Graph by_item = train.transposed();
  const CsrView items_of(train.structure());
  const CsrView users_of(by_item.structure());
  const std::int64_t num_users = train.num_dst();
  check_node_counts("the matrix", num_users + train.num_src());
  const auto row = [&](std::int64_t node, const auto& emit) {
    if (node < num_users) {
      for (const NodeId item : items_of.row(node)) emit(num_users + item, 1);
    } else {
      for (const NodeId user : users_of.row(node - num_users)) emit(user, 1);
    }
  };
  return build_by_rows(num_users + train.num_src(), std::nullopt, items_of.typical_degree(), row);
}

}  // namespace

bool holds_interactions(const std::filesystem::path& path) {
  return test_file_beside(path) && NpzReader(path).contains("indptr");
}

Interactions read_interactions(const std::filesystem::path& path) try {
  const NpzReader file(path);
  const auto test = test_file_beside(path);
  if (!test) fail("no test set", "expected NAME_train.npz, with NAME_test.txt beside it");
  Interactions data;
  data.train = users_by_items(merge_duplicates(read_scipy_matrix(file, "").unweighted()), *test);
  data.test = read_test(*test, data.train);
  data.graph = both_directions(data.train);
  return data;
} catch (const InvalidArgument& error) {
  fail<FileError>(path.string(), "{}", error.what());
}

}  // namespace nearhop
