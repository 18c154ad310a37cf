// The Matrix Market exchange format (Boisvert, Pozo and Remington): a banner, a line of sizes, and
// the entries, of which a symmetric matrix lists one triangle.
#include <nearhop/datasets/line_reader.h>
#include <nearhop/datasets/matrix_files.h>

#include <charconv>
#include <cmath>
#include <numeric>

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

class MatrixReader {
 public:
  explicit MatrixReader(const std::filesystem::path& path)
      : lines_(path, kMaxRowBytes), banner_(read_banner(lines_)) {}

  Graph read() {
    require<FileError>(next(banner_.is_dense ? 2 : 3), lines_.name(), "it ends before its sizes");
    const std::int64_t rows = whole(0, "a number of rows", 0, kMaxNodes);
    const std::int64_t cols = whole(1, "a number of columns", 0, kMaxNodes);
    if (banner_.mirror != 0 && rows != cols)
      lines_.fail("a matrix with symmetry must be square, found {} by {}", rows, cols);
    // A dense triangle without its diagonal starts one row down.
    const std::int64_t below = banner_.mirror < 0 ? 1 : 0;
    const std::int64_t dense =
        banner_.mirror == 0 ? rows * cols : rows * (rows + 1 - 2 * below) / 2;
    const std::int64_t count =
        banner_.is_dense ? dense : whole(2, "a number of entries", 0, 1LL << 61);
    check_declared_nodes(lines_.place(), std::max(rows, cols), count);

    // Memory follows the entries that are there, and not those that are declared.
    const std::int64_t width = (banner_.is_dense ? 0 : 2) + (banner_.is_pattern ? 0 : 1);
    std::int64_t found = 0;
    for (std::int64_t row = below, col = 0; next(width); ++found) {
      if (found == count) lines_.fail("there are more entries than the {} declared", count);
      const double value = banner_.is_pattern ? 1 : real(width - 1);
      if (!banner_.is_dense) {
        row = whole(0, "a row", 1, rows) - 1;
        add(row, whole(1, "a column", 1, cols) - 1, value);
        continue;
      }
      if (value != 0) add(row, col, value);
      if (++row < rows) continue;
      ++col;
      row = banner_.mirror == 0 ? 0 : col + below;
    }
    require<FileError>(found == count, lines_.name(),
                       "it is truncated: it ends after {} of the {} entries declared", found,
                       count);
    check_declared_nodes(lines_.name(), std::max(rows, cols), found);

    for (std::size_t i = 0, listed = src_.size(); i < listed && banner_.mirror != 0; ++i) {
      if (src_[i] != dst_[i]) add(src_[i], dst_[i], banner_.mirror * weight_[i]);
    }
    const auto tensor = []<class T>(const std::vector<T>& values) {
      return Tensor::borrow(values.data(), {{std::ssize(values)}, dtype_of<T>()});
    };
    const bool is_weighted = !banner_.is_pattern || banner_.mirror < 0;
    const Graph graph = Graph::from_edges(tensor(src_), tensor(dst_), NodeCounts(cols, rows),
                                          is_weighted ? tensor(weight_) : Tensor());
    return banner_.is_dense ? graph.sorted() : graph;
  }

 private:
  bool next(std::int64_t width) {
    do {
      if (!lines_.next()) return false;
    } while (lines_.line().starts_with('%'));
    fields_ = lines_.split("");
    if (std::ssize(fields_) != width) {
      lines_.fail("expected {} number{}, found {}", width, width == 1 ? "" : "s",
                  excerpt(lines_.line()));
    }
    return true;
  }

  std::int64_t whole(std::int64_t column, std::string_view what, std::int64_t low,
                     std::int64_t high) const {
    const std::string_view text = fields_[column];
    std::int64_t value = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
    if (error != std::errc{} || end != text.end() || value < low || value > high)
      lines_.fail("expected {} from {} to {}, found {}", what, low, high, excerpt(text));
    return value;
  }

  double real(std::int64_t column) const {
    const double value = parse_number(fields_[column]).value_or(NAN);
    if (!std::isfinite(value))
      lines_.fail("expected a finite number, found {}", excerpt(fields_[column]));
    return value;
  }

  void add(std::int64_t row, std::int64_t col, double value) {
    dst_.push_back(static_cast<NodeId>(row));
    src_.push_back(static_cast<NodeId>(col));
    weight_.push_back(value);
  }

  LineReader lines_;
  Banner banner_;
  std::span<const std::string_view> fields_;
  std::vector<NodeId> src_;
  std::vector<NodeId> dst_;
  std::vector<double> weight_;
};

}  // namespace

Graph read_matrix_market(const std::filesystem::path& path) { return MatrixReader(path).read(); }

void check_declared_nodes(std::string_view where, std::int64_t num_nodes, std::int64_t num_edges) {
  require<FileError>(num_nodes <= kMaxIsolatedNodes + 2 * num_edges, where,
                     "it declares {} nodes for {} edges; the limit is {} nodes without an edge",
                     num_nodes, num_edges, kMaxIsolatedNodes);
}

}  // namespace nearhop
