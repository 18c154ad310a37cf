// Results with a row for each node, graph or pair, and the files that they go to.
#pragma once

#include <nearhop/engine/tensor.h>

#include <filesystem>
#include <string>
#include <vector>

namespace nearhop {

struct Field {
  std::string name;
  /// A vector, or a matrix that takes several columns.
  Tensor values;
  /// If there are any, a CSV file shows value i as labels[i].
  std::vector<std::string> labels{};
  /// For a matrix, what follows the name in each column's heading. By default, its number.
  std::vector<std::string> headings{};
  /// In place of labels, the text of each row: for values that are too many to have a label each.
  std::vector<std::string> texts{};
};

using Table = std::vector<Field>;

/// Throws FileError unless write_table() could write there.
void require_table_path(const std::filesystem::path& path);

/// As an .npz file with an array for each field, or as a .csv file, whole or not at all. Text that
/// a spreadsheet would run as a formula gets an apostrophe in front.
void write_table(const Table& table, const std::filesystem::path& path);

}  // namespace nearhop
