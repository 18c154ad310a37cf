// Internal: text in which each line is a row of numbers.
#pragma once

#include <nearhop/datasets/plain_rows.h>

#include <limits>
#include <optional>

namespace nearhop {

struct NumberSyntax {
  /// Whether an empty field, NA or nan is NaN. Otherwise numbers must be finite.
  bool may_lack = false;
  /// As in LineReader::split(). Commas come last, so that decimal commas between other separators
  /// are errors.
  std::string_view separators = ";\t,";
  double largest = std::numeric_limits<float>::max();
};

/// Comments (# or %) are skipped, and so are lines of words above the first row: titles and
/// headers.
class NumberRows {
 public:
  explicit NumberRows(LineReader lines, const NumberSyntax& syntax = {})
      : lines_(std::move(lines)), syntax_(syntax) {}

  bool next();
  /// As next(), for rows that must all have `width` numbers. It is many times as fast.
  bool next(std::int64_t width) {
    const double* const numbers =
        has_begun_ ? plain_.next(lines_, {width, lines_.separator(), syntax_.largest}) : nullptr;
    if (numbers == nullptr) return next_of_any_form(width);
    row_ = {numbers, numbers + width};
    return true;
  }
  std::span<const double> row() const { return row_; }
  /// Entry `column` of the row, which must be a whole number from `low` to `high`.
  std::int64_t whole(std::int64_t column, std::string_view what, std::int64_t low,
                     std::int64_t high) const {
    const double value = row_[column];
    const bool is_within = value >= static_cast<double>(low) && value <= static_cast<double>(high);
    if (!is_within || static_cast<double>(static_cast<std::int64_t>(value)) != value)
      lines_.fail("expected {} from {} to {}, found {}", what, low, high, value);
    return static_cast<std::int64_t>(value);
  }
  const LineReader& lines() const { return lines_; }

 private:
  bool next_of_any_form(std::int64_t width);
  std::optional<double> parse(std::string_view field) const;

  LineReader lines_;
  NumberSyntax syntax_;
  PlainRows plain_;
  bool has_begun_ = false;
  std::vector<double> numbers_;
  std::span<const double> row_;
};

/// How many rows a file must have, and of what: "nodes in num-node-list.csv".
struct RowCount {
  std::int64_t count = 0;
  std::string things;

  /// Throws unless `found` is the count. Call it at the end, or at the first row too many.
  void check(const LineReader& lines, std::int64_t found) const;
};

/// All the rows, as a matrix of float32, float64 or int64. For that, the numbers must be whole.
Tensor read_table(NumberRows rows, const RowCount& expected, DType dtype);

}  // namespace nearhop
