// Internal: text in which each line is a row of numbers.
#pragma once

#include <nearhop/datasets/line_reader.h>

#include <optional>

namespace nearhop {

/// Numbers are separated by semicolons, tabs, commas or spaces. Comments (# or %) are skipped, and
/// so are lines of words above the first row: titles and headers.
class NumberRows {
 public:
  /// With `may_lack`, an empty field, NA or nan is NaN. Otherwise numbers must be finite.
  explicit NumberRows(LineReader lines, bool may_lack = false)
      : lines_(std::move(lines)), may_lack_(may_lack) {}

  bool next();
  /// As next(), for rows that must all have `width` numbers.
  bool next(std::int64_t width);
  const std::vector<double>& row() const { return row_; }
  /// Entry `column` of the row, which must be a whole number from `low` to `high`.
  std::int64_t whole(std::int64_t column, std::string_view what, std::int64_t low,
                     std::int64_t high) const;
  const LineReader& lines() const { return lines_; }

 private:
  std::optional<double> parse(std::string_view field) const;

  LineReader lines_;
  bool may_lack_;
  bool has_begun_ = false;
  std::span<const std::string_view> fields_;
  std::vector<double> row_;
};

/// How many rows a file must have, and of what: "nodes in num-node-list.csv".
struct RowCount {
  std::int64_t count = 0;
  std::string things;

  /// Throws unless `found` is the count. Call it at the end, or at the first row too many.
  void check(const LineReader& lines, std::int64_t found) const;
};

/// All the rows, as a matrix. For an integer type, the numbers must be whole.
Tensor read_table(NumberRows rows, const RowCount& expected, DType dtype);

}  // namespace nearhop
