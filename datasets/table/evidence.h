// Internal: what the cells of a sample say about which rows are data.
#pragma once

#include <nearhop/datasets/table/sample.h>

namespace nearhop::table {

using SampleRows = std::span<const SampleRow>;

/// With a decimal point or comma.
bool is_number(const std::string& cell);
bool has_digit(const std::string& cell);
/// Whether it is empty, or a word that might head a column.
bool could_be_name(const std::string& cell);

/// Whether nine in ten of the cells in that column pass, of at least `least`.
bool mostly(SampleRows rows, std::size_t column, bool (*passes)(const std::string&), int least = 1);
/// Whether one of a row's first cells is an id further down.
bool recurs(const Cells& cells, SampleRows below);
/// Whether a row is words above numbers, or above codes that hold digits.
bool stands_out(const Cells& cells, SampleRows below);

}  // namespace nearhop::table
