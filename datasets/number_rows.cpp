#include <nearhop/datasets/growing.h>
#include <nearhop/datasets/number_rows.h>
#include <nearhop/graph/structure.h>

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

template <class T>
Tensor read_table_of(NumberRows& rows, const RowCount& expected) {
  std::int64_t count = 0;
  bool uses_last_column = false;
  bool has_row = rows.next();
  const std::int64_t width = has_row ? std::ssize(rows.row()) : 0;
  Growing<T> values(std::min<std::int64_t>(expected.count, kMaxNodes) * width);
  for (; has_row && ++count <= expected.count; has_row = rows.next(width)) {
    for (std::int64_t column = 0; column < width && std::is_integral_v<T>; ++column) {
      constexpr std::int64_t kLimit = std::numeric_limits<std::int32_t>::max();
      rows.whole(column, "a whole number", -kLimit, kLimit);
    }
    std::ranges::transform(rows.row(), values.extend(width),
                           [](double value) { return static_cast<T>(value); });
    uses_last_column = uses_last_column || !std::isnan(rows.row().back());
  }
  expected.check(rows.lines(), count);
  require<FileError>(width <= 1 || uses_last_column, rows.lines().name(),
                     "its last column is empty in every row; do the lines end in a separator?");
  return values.tensor().view({count, width});
}

}  // namespace

std::optional<double> NumberRows::parse(std::string_view field) const {
  return syntax_.may_lack && means_missing(field) ? NAN : parse_number(field);
}

bool NumberRows::next() {
  while (lines_.next()) {
    const std::string_view line = lines_.line();
    if (is_comment(line)) continue;
    auto fields = lines_.split(syntax_.separators);
    // Spreadsheets pad a row with empty cells.
    while (!syntax_.may_lack && !fields.empty() && fields.back().empty())
      fields = fields.first(fields.size() - 1);
    const auto is_word = [&](std::string_view field) {
      return !field.empty() && std::isalpha(static_cast<unsigned char>(field[0])) != 0 &&
             !parse(field) && !means_missing(field);
    };
    const auto is_number = [&](std::string_view field) { return !field.empty() && parse(field); };
    if (fields.empty() ||
        (!has_begun_ && is_word(fields[0]) && std::ranges::none_of(fields, is_number))) {
      continue;
    }
    has_begun_ = true;
    numbers_.clear();
    for (const std::string_view field : fields) {
      const std::optional<double> value = parse(field);
      if (!value || std::abs(*value) > syntax_.largest ||
          (std::isnan(*value) && !syntax_.may_lack)) {
        lines_.fail("expected a finite number, found {}", excerpt(field));
      }
      numbers_.push_back(*value);
    }
    row_ = numbers_;
    return true;
  }
  return false;
}

bool NumberRows::next_of_any_form(std::int64_t width) {
  if (!next()) return false;
  if (std::ssize(row_) != width) {
    lines_.fail("expected {} number{}, found {}: {}", width, width == 1 ? "" : "s", row_.size(),
                excerpt(lines_.line()));
  }
  return true;
}

void RowCount::check(const LineReader& lines, std::int64_t found) const {
  if (found > count) lines.fail("there are more rows than the {} {}", count, things);
  require<FileError>(found == count, lines.name(), "it ends after {} rows, but there are {} {}",
                     found, count, things);
}

Tensor read_table(NumberRows rows, const RowCount& expected, DType dtype) {
  if (dtype == DType::kInt64) return read_table_of<std::int64_t>(rows, expected);
  return dispatch_float(dtype, [&]<class T>() { return read_table_of<T>(rows, expected); });
}

}  // namespace nearhop
