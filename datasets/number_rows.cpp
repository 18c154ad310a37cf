#include <nearhop/datasets/number_rows.h>

#include <array>
#include <cctype>
#include <cmath>
#include <limits>

namespace nearhop {
namespace {

// A spreadsheet's errors begin like comments, but stand where numbers should.
bool is_comment(std::string_view line) {
  constexpr std::array kErrors{"#N/A", "#DIV/0!", "#NAME?", "#NUM!", "#REF!", "#VALUE!"};
  return line.starts_with('%') ||
         (line.starts_with('#') && std::ranges::none_of(kErrors, [&](const char* error) {
            return line.starts_with(error);
          }));
}

}  // namespace

std::optional<double> NumberRows::parse(std::string_view field) const {
  return may_lack_ && means_missing(field) ? NAN : parse_number(field);
}

bool NumberRows::next() {
  while (lines_.next()) {
    const std::string_view line = lines_.line();
    if (is_comment(line)) continue;
    // Commas come last, so that decimal commas between other separators are errors.
    fields_ = lines_.split(";\t,");
    // Spreadsheets pad a row with empty cells.
    while (!may_lack_ && !fields_.empty() && fields_.back().empty())
      fields_ = fields_.first(fields_.size() - 1);
    const auto is_word = [&](std::string_view field) {
      return !field.empty() && std::isalpha(static_cast<unsigned char>(field[0])) != 0 &&
             !parse(field);
    };
    const auto is_number = [&](std::string_view field) { return !field.empty() && parse(field); };
    if (fields_.empty() ||
        (!has_begun_ && is_word(fields_[0]) && std::ranges::none_of(fields_, is_number))) {
      continue;
    }
    has_begun_ = true;
    row_.clear();
    for (const std::string_view field : fields_) {
      const std::optional<double> value = parse(field);
      if (!value || std::abs(*value) > std::numeric_limits<float>::max() ||
          (std::isnan(*value) && !may_lack_)) {
        lines_.fail("expected a finite number, found {}", excerpt(field));
      }
      row_.push_back(*value);
    }
    return true;
  }
  return false;
}

bool NumberRows::next(std::int64_t width) {
  if (!next()) return false;
  if (std::ssize(row_) != width) {
    lines_.fail("expected {} number{}, found {}: {}", width, width == 1 ? "" : "s", row_.size(),
                excerpt(lines_.line()));
  }
  return true;
}

std::int64_t NumberRows::whole(std::int64_t column, std::string_view what, std::int64_t low,
                               std::int64_t high) const {
  const double value = row_[column];
  if (value != std::trunc(value) || value < static_cast<double>(low) ||
      value > static_cast<double>(high)) {
    lines_.fail("expected {} from {} to {}, found {}", what, low, high, excerpt(fields_[column]));
  }
  return static_cast<std::int64_t>(value);
}

void RowCount::check(const LineReader& lines, std::int64_t found) const {
  if (found > count) lines.fail("there are more rows than the {} {}", count, things);
  require<FileError>(found == count, lines.name(), "it ends after {} rows, but there are {} {}",
                     found, count, things);
}

Tensor read_table(NumberRows rows, const RowCount& expected, DType dtype) {
  // Memory follows what the file holds, and not what another claims.
  std::vector<double> values;
  std::int64_t count = 0;
  bool uses_last_column = false;
  bool has_row = rows.next();
  const std::int64_t width = has_row ? std::ssize(rows.row()) : 0;
  for (; has_row && ++count <= expected.count; has_row = rows.next(width)) {
    for (std::int64_t column = 0; column < width && !is_floating(dtype); ++column) {
      constexpr std::int64_t kLimit = std::numeric_limits<std::int32_t>::max();
      rows.whole(column, "a whole number", -kLimit, kLimit);
    }
    values.insert(values.end(), rows.row().begin(), rows.row().end());
    uses_last_column = uses_last_column || !std::isnan(values.back());
  }
  expected.check(rows.lines(), count);
  require<FileError>(width <= 1 || uses_last_column, rows.lines().name(),
                     "its last column is empty in every row; do the lines end in a separator?");
  const Tensor table = Tensor::borrow(values.data(), {{count, width}, DType::kFloat64});
  return dtype == DType::kFloat64 ? table.clone() : table.to(dtype);
}

}  // namespace nearhop
