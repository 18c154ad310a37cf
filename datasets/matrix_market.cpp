// The Matrix Market exchange format (Boisvert, Pozo and Remington): a banner, a line of sizes, and
// the entries, of which a symmetric matrix lists one triangle.
#include <nearhop/datasets/growing.h>
#include <nearhop/datasets/matrix_files.h>
#include <nearhop/datasets/number_rows.h>

namespace nearhop {
namespace {

struct Banner {
  bool is_dense = false;
  bool is_pattern = false;
  /// What an entry is multiplied by across the diagonal; 0 if the file lists both sides.
  double mirror = 0;
};

Banner read_banner(LineReader& lines) {
  require<FileError>(lines.next(), lines.name(), "it is empty");
  std::vector<std::string> words;
  for (const std::string_view word : lines.split("")) words.push_back(lower_case(word));
  if (!is_matrix_market(lines.line()) || words.size() != 5 || words[1] != "matrix") {
    lines.fail("expected %%MatrixMarket matrix FORMAT FIELD SYMMETRY, found {}",
               excerpt(lines.line()));
  }
  if (words[3] == "complex")
    lines.fail("the matrix is complex, and the weights of a graph must be real");
  const auto require_among = [&](const std::string& word, std::vector<std::string_view> choices) {
    if (std::ranges::find(choices, word) == choices.end())
      lines.fail("expected one of {}; found {}", fmt::join(choices, ", "), excerpt(word));
  };
  require_among(words[2], {"coordinate", "array"});
  require_among(words[3], {"real", "double", "integer", "unsigned-integer", "pattern"});
  require_among(words[4], {"general", "symmetric", "skew-symmetric", "hermitian"});
  Banner banner{words[2] == "array", words[3] == "pattern"};
  if (banner.is_dense && banner.is_pattern) lines.fail("an array cannot be a pattern");
  if (words[4] != "general") banner.mirror = words[4] == "skew-symmetric" ? -1 : 1;
  return banner;
}

struct MatrixEntries {
  MatrixEntries(std::int64_t expected, bool has_weights)
      : src(expected), dst(expected), weight(expected), is_weighted(has_weights) {}

  void add(std::int64_t row, std::int64_t col, double value) {
    dst.push_back(static_cast<NodeId>(row));
    src.push_back(static_cast<NodeId>(col));
    if (is_weighted) weight.push_back(value);
  }

  void add_mirror_images(double factor) {
    for (std::int64_t i = 0, listed = src.size(); i < listed; ++i) {
      if (src[i] != dst[i]) add(src[i], dst[i], is_weighted ? factor * weight[i] : 1);
    }
  }

  Growing<NodeId> src;
  Growing<NodeId> dst;
  Growing<double> weight;
  bool is_weighted;
};

Graph read_entries(const Banner& banner, NumberRows& numbers) {
  const LineReader& lines = numbers.lines();
  require<FileError>(numbers.next(banner.is_dense ? 2 : 3), lines.name(),
                     "it ends before its sizes");
  const std::int64_t rows = numbers.whole(0, "a number of rows", 0, kMaxNodes);
  const std::int64_t cols = numbers.whole(1, "a number of columns", 0, kMaxNodes);
  if (banner.mirror != 0 && rows != cols)
    lines.fail("a matrix with symmetry must be square, found {} by {}", rows, cols);
  // A dense triangle without its diagonal starts one row down.
  const std::int64_t below = banner.mirror < 0 ? 1 : 0;
  const std::int64_t dense = banner.mirror == 0 ? rows * cols : rows * (rows + 1 - 2 * below) / 2;
  const std::int64_t count =
      banner.is_dense ? dense : numbers.whole(2, "a number of entries", 0, 1LL << 53);
  check_declared_nodes(lines.place(), std::max(rows, cols), count);

  MatrixEntries entries(banner.is_dense ? 0 : count * (banner.mirror == 0 ? 1 : 2),
                        !banner.is_pattern || banner.mirror < 0);
  const std::int64_t width = (banner.is_dense ? 0 : 2) + (banner.is_pattern ? 0 : 1);
  std::int64_t found = 0;
  for (std::int64_t row = below, col = 0; numbers.next(width); ++found) {
    if (found == count) lines.fail("there are more entries than the {} declared", count);
    const double value = banner.is_pattern ? 1 : numbers.row().back();
    if (!banner.is_dense) {
      row = numbers.whole(0, "a row", 1, rows) - 1;
      entries.add(row, numbers.whole(1, "a column", 1, cols) - 1, value);
      continue;
    }
    if (value != 0) entries.add(row, col, value);
    if (++row < rows) continue;
    ++col;
    row = banner.mirror == 0 ? 0 : col + below;
  }
  require<FileError>(found == count, lines.name(),
                     "it is truncated: it ends after {} of the {} entries declared", found, count);
  check_declared_nodes(lines.name(), std::max(rows, cols), found);

  if (banner.mirror != 0) entries.add_mirror_images(banner.mirror);
  const Graph graph =
      Graph::from_edges(entries.src.tensor(), entries.dst.tensor(), NodeCounts(cols, rows),
                        entries.is_weighted ? entries.weight.tensor() : Tensor());
  return banner.is_dense ? graph.sorted() : graph;
}

}  // namespace

Graph read_matrix_market(const std::filesystem::path& path) {
  LineReader lines(path, kMaxRowBytes);
  const Banner banner = read_banner(lines);
  NumberRows numbers(std::move(lines),
                     {.separators = "", .largest = std::numeric_limits<double>::max()});
  return read_entries(banner, numbers);
}

void check_declared_nodes(std::string_view where, std::int64_t num_nodes, std::int64_t num_edges) {
  require<FileError>(num_nodes <= kMaxIsolatedNodes + 2 * num_edges, where,
                     "it declares {} nodes for {} edges; the limit is {} nodes without an edge",
                     num_nodes, num_edges, kMaxIsolatedNodes);
}

}  // namespace nearhop
