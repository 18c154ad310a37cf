#include <nearhop/datasets/table/evidence.h>
#include <nearhop/datasets/text.h>

#include <algorithm>

namespace nearhop::table {

bool is_number(const std::string& cell) {
  std::string pointed = cell;
  std::ranges::replace(pointed, ',', '.');
  return parse_number(pointed).has_value();
}

bool has_digit(const std::string& cell) {
  return cell.find_first_of("0123456789") != std::string::npos;
}

bool could_be_name(const std::string& cell) {
  if (cell.empty()) return true;
  const char first = lower_case(cell.substr(0, 1))[0];
  const bool is_letter = (first >= 'a' && first <= 'z') || static_cast<std::int8_t>(first) < 0;
  return (is_letter || first == '_' || first == ':') && !is_number(cell) && !means_missing(cell);
}

bool mostly(SampleRows rows, std::size_t column, bool (*passes)(const std::string&), int least) {
  int count = 0;
  int passed = 0;
  for (const SampleRow& row : rows) {
    if (column >= row.cells.size() || row.cells[column].empty()) continue;
    ++count;
    passed += passes(row.cells[column]) ? 1 : 0;
  }
  return count >= least && 10 * passed >= 9 * count;
}

bool recurs(const Cells& cells, SampleRows below) {
  const auto start = [](const Cells& all) {
    return std::span(all).first(std::min(all.size(), 3UL));
  };
  return std::ranges::any_of(below, [&](const SampleRow& row) {
    return row.cells != cells && std::ranges::any_of(start(cells), [&](const std::string& cell) {
             return !cell.empty() && std::ranges::count(start(row.cells), cell) > 0;
           });
  });
}

bool stands_out(const Cells& cells, SampleRows below) {
  // pandas leaves its index unnamed, and may number the other columns.
  if (cells[0].empty() && mostly(below, 0, has_digit)) return cells.size() > 2;
  if (!std::ranges::all_of(cells, could_be_name) || recurs(cells, below)) return false;
  const bool has_digits = std::ranges::any_of(cells, has_digit);
  for (std::size_t column = 0; column < cells.size(); ++column) {
    if (cells[column].empty()) continue;
    if (mostly(below, column, is_number) || (!has_digits && mostly(below, column, has_digit, 2)))
      return true;
  }
  return false;
}

}  // namespace nearhop::table
